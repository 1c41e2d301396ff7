"""The repository holds the project and nothing else: no scratch folder, results or large file."""

import subprocess
from pathlib import Path, PurePosixPath

import pytest

ROOT = Path(__file__).parent.parent
TOP_LEVEL = {
    *("configs", "docs", "perceptron_jax", "scripts", "tests"),
    *("README.md", "CHANGELOG.md", "pyproject.toml", "requirements.txt"),
    *(".ci", ".gitignore", ".importlinter"),
}
# What a command leaves in the folder that it writes. Only the saved formats may hold these.
OUTPUT = {".perceptron-jax.json", ".perceptron-jax.lock", "summary.json", "claims.csv"}
MOST_BYTES = 500_000


def strays(sizes):
    """The paths that do not belong, of those given with their sizes in bytes."""

    def belongs(path, size):
        is_output = path.name in OUTPUT and not path.is_relative_to("tests/formats")
        return path.parts[0] in TOP_LEVEL and size <= MOST_BYTES and not is_output

    return [name for name, size in sizes.items() if not belongs(PurePosixPath(name), size)]


def test_each_kind_of_stray_is_noticed():
    kept = {"docs/data.md": 10, "tests/formats/v2/summary.json": 10}
    refused = {"scratch/a.py": 1, "notes.txt": 1, "docs/a.png": 600_000, "docs/a/summary.json": 1}
    assert strays(kept | refused) == list(refused)


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="Only a checkout lists its files.")
def test_no_stray_is_tracked():
    listed = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, encoding="utf-8")
    names = [name for name in listed.split("\0") if (ROOT / name).is_file()]
    assert names
    assert strays({name: (ROOT / name).stat().st_size for name in names}) == []
