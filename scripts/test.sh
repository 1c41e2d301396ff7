#!/usr/bin/env bash
# Set up the environment and run the tests. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/setup.sh
exec .venv/bin/python -m pytest --numprocesses=2 --dist=loadfile "$@"
