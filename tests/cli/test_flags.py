"""The definitions of the flags, and the help pages, messages and `config.flags` made from them."""

import importlib
import re
import subprocess
import sys
from pathlib import Path

import pytest
from absl import flags

from perceptron_jax import UsageError, cli
from perceptron_jax.cli.config_file import flagfile
from perceptron_jax.cli.sweep import COMMAND


@pytest.mark.parametrize("name", cli.COMMANDS)
def test_help_lists_every_flag_in_order_within_100_columns(name):
    command = importlib.import_module(f"perceptron_jax.cli.{name}").COMMAND
    page = command.help()
    listed = re.findall(r"^  --(?:\[no\])?(\w+)", page, re.MULTILINE)
    assert listed == [*command.flag_values(), "flagfile"]
    assert max(map(len, page.splitlines())) <= 100


@pytest.mark.parametrize(
    "entry",
    [
        "--first_seed=N the first of them (default: 0)",
        "--[no]figures draw the figures (default: true)",
        "--decimal=.|, the decimal mark --sheet=NAME",
        "--ignore=COLUMNS columns to leave out --keep=COLUMNS",
    ],
)
def test_help_shows_how_a_flag_is_typed_and_any_fixed_default(entry):
    assert entry in " ".join(COMMAND.help().split())


def test_parsing_leaves_nothing_behind():
    defaults = COMMAND.parse([])
    given = COMMAND.parse(["--set=b1=0.8,0.9", "--set=depth=2", "--epochs=3"])
    assert given["set"] == {"b1": (0.8, 0.9), "depth": (2,)}
    assert COMMAND.parse([]) == defaults
    assert [name for name in defaults if name in flags.FLAGS] == []


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--steps=0", "--steps cannot be '0': give a whole number, 1 or more"),
        ("--folds=many", "--folds cannot be 'many': give a whole number, 0 or more"),
        (f"--first_seed={10**18}", "of at most 18 digits."),
        ("--split=a=b: c", "--split cannot be 'a=b: c': choose from auto, random, time."),
        ("--trace=maybe", "--trace cannot be 'maybe': write --trace or --notrace."),
        ("--nofigures=1", "--nofigures=1 does not take an argument."),
        ("--target=a\nb", r"--target cannot be 'a\nb': give one line of text"),
        ("--set=b1", "--set cannot be 'b1': write NAME=VALUES"),
    ],
)
def test_a_refused_value_is_named_with_the_remedy(argument, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        COMMAND.parse([argument])


def test_config_flags_has_full_paths_to_code_and_nothing_about_the_machine(monkeypatch):
    monkeypatch.setattr(Path, "home", Path.cwd)
    arguments = "--steps=7 --algorithm=own.py:rule --objective=own.py:f,lib:g --device=cpu --out=a"
    lines = flagfile(COMMAND.parse(arguments.split())).splitlines()
    own = Path("~", "own.py")
    expected = [f"--objective={own}:f,lib:g", f"--algorithm={own}:rule", "--steps=7"]
    assert [line for line in lines if line in expected] == expected
    assert [line for line in lines if line.startswith(("--device", "--out"))] == []


def test_all_cores_can_still_be_used_once_the_flags_of_sweep_are_parsed():
    code = """
import warnings
import perceptron_jax as pj
from perceptron_jax.cli.sweep import COMMAND
COMMAND.parse([])
warnings.simplefilter("error", pj.SweepWarning)
pj.use_all_cores()
"""
    subprocess.run([sys.executable, "-c", code], check=True)
