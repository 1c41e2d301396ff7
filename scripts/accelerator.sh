#!/usr/bin/env bash
# Run the engine's tests and the benchmark on this machine's accelerator, and write the table.
# Usage: scripts/accelerator.sh [cuda|cuda12|tpu] [FOLDER]. The first argument installs that extra.
set -euo pipefail
cd "$(dirname "$0")/.."

out=${2:-results/accelerator}
scripts/setup.sh
if [[ -n ${1:-} ]]; then
    .venv/bin/python -m pip install --quiet --constraint requirements.txt --editable ".[$1]"
fi
# The contenders are separate processes, which must share the device's memory.
export XLA_PYTHON_CLIENT_PREALLOCATE=false
device=$(.venv/bin/python -c 'import jax; print(jax.devices()[0].device_kind)')
if [[ $device == cpu ]]; then
    echo "JAX finds no accelerator. Give cuda, cuda12 or tpu to install its support." >&2
    exit 2
fi
# tests/conftest.py turns off XLA's optimisations unless XLA_FLAGS is set. Set it, if only to
# nothing, so that the tests check the same optimised kernels that a user's sweep runs.
XLA_FLAGS=${XLA_FLAGS:-} .venv/bin/python -m pytest tests/core tests/engine tests/exact tests/library
mkdir -p "$out"
{ printf 'Device: %s\n\n' "$device"; .venv/bin/python scripts/benchmark.py --out="$out"; } | tee "$out/table.md"
