"""docs/reference.md is current and whole, and the examples in the docstrings are true."""

import doctest
import re
import runpy
from pathlib import Path

import pytest

import perceptron_jax as pj

ROOT = Path(__file__).parent.parent
SCRIPT = runpy.run_path(str(ROOT / "scripts/reference.py"))
PAGE = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
HEADINGS = set(re.findall(r"^#+ `(.+)`$", PAGE, re.M))


def docstrings_with_examples():
    values = {}
    for group in SCRIPT["groups"]().values():
        for name, value in group.items():
            values |= {name: value, **SCRIPT["members"](value)}
    return {name: value.__doc__ for name, value in values.items() if ">>>" in value.__doc__}


EXAMPLES = docstrings_with_examples()


def test_the_page_is_up_to_date():
    assert SCRIPT["page"]() == PAGE, "Run python scripts/reference.py."


def test_no_public_name_is_missing():
    names = {f"pj.{name}" for name in pj.__all__}
    names |= {f"pj.data.{name}" for name in dir(pj.data) if not name.startswith("_")}
    names |= {f"perceptron_jax.sklearn.Sweep{kind}" for kind in ("Classifier", "Regressor")}
    assert names - HEADINGS == set()


def test_every_member_of_runs_that_the_guide_shows_is_described():
    guide = (ROOT / "docs/library.md").read_text(encoding="utf-8")
    names = re.findall(r"\bruns\.(\w+)", guide) + re.findall(r"`(\w+)\(", guide)
    shown = {f"Runs.{name}" for name in names if hasattr(pj.Runs, name)}
    assert "Runs.sel" in shown
    assert shown - HEADINGS == set()


def test_signatures_hold_no_address_or_other_repr_of_an_object():
    signatures = re.findall(r"```text\n(.*?)```", PAGE, re.S)
    assert signatures
    assert [text for text in signatures if "<" in text] == []


def test_each_section_of_a_docstring_becomes_markdown():
    docstring = (
        "Add.\n\nArgs:\n    a: one\n        that wraps: here.\n    **rest: others.\n\n"
        "Returns:\n    Sum: a number.\n\nExamples:\n    Twice.\n\n    >>> 1 + 1\n    2"
    )
    assert SCRIPT["markdown"](docstring) == (
        "Add.\n\n**Args**\n\n- `a`: one\n  that wraps: here.\n- `**rest`: others.\n\n"
        "**Returns**\n\nSum: a number.\n\n**Examples**\n\nTwice.\n\n```pycon\n>>> 1 + 1\n2\n```"
    )


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_example_gives_what_it_shows(name):
    example = doctest.DocTestParser().get_doctest(EXAMPLES[name], {}, name, None, 0)
    assert doctest.DocTestRunner(verbose=False).run(example).failed == 0
