#!/usr/bin/env bash
# Set up the environment and run the shipped experiments. Arguments go to `perceptron-jax reproduce`.
set -euo pipefail
root=$(dirname "$0")/..

"$root/scripts/setup.sh"
exec "$root/.venv/bin/python" -m perceptron_jax reproduce "$@"
