#!/usr/bin/env bash
# Make .venv with the pinned packages and this checkout, unless it is already up to date.
# Needs Python 3.11 to 3.14; set PYTHON to choose one.
set -euo pipefail
cd "$(dirname "$0")/.."

python=${PYTHON:-python3}
wanted=$( (pwd && cat requirements.txt pyproject.toml) | cksum)
if [[ "$(cat .venv/installed 2>/dev/null)" == "$wanted" ]]; then
    exit 0
fi
# The pinned jaxlib has wheels for these versions alone.
if ! "$python" -c 'import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 14))'; then
    echo "The pinned packages need Python 3.11 to 3.14, and this is $("$python" --version 2>&1)." >&2
    echo "Choose one, as in PYTHON=python3.13 $0, or install newer packages with: pip install ." >&2
    exit 1
fi
echo "Setting up .venv; this happens once." >&2
"$python" -m venv .venv
.venv/bin/python -m pip install --quiet --requirement requirements.txt --editable .
echo "$wanted" >.venv/installed
