"""The examples in the README and the manual run as they are written."""

import re
import shlex
from pathlib import Path

import pytest

import perceptron_jax as pj
from perceptron_jax import cli, data
from perceptron_jax.cli.sweep import COMMAND

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("name", ["README.md", "docs/core.md", "docs/library.md", "docs/exact.md"])
def test_python_examples(name):
    namespace = {}
    for block in blocks(ROOT / name, "python"):
        exec(block, namespace)
    assert isinstance(namespace["runs"], pj.Runs)


@pytest.mark.parametrize("name", ["README.md", "docs/commands.md"])
def test_command_examples(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    moons = data.load("moons")
    rows = [f"{a},{b},{'ny'[label]}" for (a, b), label in zip(moons.x, moons.y, strict=True)]
    for file in ("table.csv", "new.csv"):
        Path(file).write_text("\n".join(["a,b,Survived", *rows]))
    lines = [line for block in blocks(ROOT / name, "sh") for line in block.splitlines()]
    commands = [shlex.split(line, comments=True) for line in lines]
    statuses = [cli.run(words[1:]) for words in commands if words[0] == "perceptron-jax"]
    assert set(statuses) == {0}


def test_every_flag_of_sweep_is_in_the_manual():
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES).replace("[no]", "")
    assert [name for name in COMMAND.flag_values() if f"--{name}" not in manual] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
