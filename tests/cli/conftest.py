import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from perceptron_jax import cli


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def sweep():
    """Run `sweep` in this process, and return its summary and its runs."""

    def run(flags, out="out"):
        assert cli.run(["sweep", "--nofigures", *flags.split(), f"--out={out}"]) == 0
        return json.loads(Path(out, "summary.json").read_bytes()), pd.read_csv(f"{out}/runs.csv")

    return run


@pytest.fixture(scope="session")
def passengers():
    """A table with an identifier, a category, gaps, and labels that look like markup."""
    random = np.random.default_rng(0)
    age, port = random.uniform(1, 80, 120).round(1), random.choice(["<b>", "a|b", "$x_1$"], 120)
    saved = 0.1 * (40 - age) + 2 * (port == "a|b") + random.normal(size=120) > 1.5
    age[::11] = np.nan
    return pd.DataFrame(
        {
            "id": range(120),
            "age": age,
            "port": port,
            "fare": random.lognormal(3, 1, 120).round(2),
            "fate": np.where(saved, "=1+1", "$lost_"),
        }
    )
