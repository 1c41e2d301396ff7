#!/usr/bin/env bash
# Make .venv with the pinned packages and this checkout, unless it is already up to date.
# Needs Python 3.11 or newer; set PYTHON to choose one.
set -euo pipefail
cd "$(dirname "$0")/.."

python=${PYTHON:-python3}
wanted=$( (pwd && cat requirements.txt pyproject.toml) | cksum)
if [[ "$(cat .venv/installed 2>/dev/null)" == "$wanted" ]]; then
    exit 0
fi
"$python" -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed.")'
echo "Setting up .venv; this happens once." >&2
"$python" -m venv .venv
.venv/bin/python -m pip install --quiet --requirement requirements.txt --editable .
echo "$wanted" >.venv/installed
