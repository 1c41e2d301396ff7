import os
import time

import jax
import numpy as np
import pytest
from hypothesis import settings

import perceptron_jax as pj

# The oracles are brief, so compiling them is all their cost. Sweeps choose their own level.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")
# The tests start other processes, which need their share of an accelerator's memory.
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
# Two CPU devices on any machine, so that every sweep on a CPU is sharded.
jax.config.update("jax_num_cpu_devices", 2)
pj.use_all_cores()

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=30)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Commands under test share one compilation cache, and leave the user's alone."""
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def compilations():
    """A list that gains an entry whenever JAX compiles a program."""
    found = []

    def listener(event, seconds, **details):
        found.extend([event] * event.endswith("backend_compile_duration"))

    jax.monitoring.register_event_duration_secs_listener(listener)
    yield found
    jax.monitoring.unregister_event_duration_listener(listener)


@pytest.fixture
def brief_calls(monkeypatch):
    """Call this to have sweeps report their progress after every epoch, or chunk of one."""
    return lambda: monkeypatch.setattr("perceptron_jax.engine.tuning.CALL_SECONDS", 1e-9)


@pytest.fixture
def interrupt(monkeypatch):
    """`progress=interrupt(share)` presses Ctrl-C once more than that share of the work is done.

    The clock gains an hour at each report, so a checkpoint is due at every chance after the first.
    """
    shares, monotonic = [], time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: monotonic() + 3600 * len(shares))

    def after(limit):
        def progress(share):
            shares.append(share)
            if sum(shares) > limit:
                raise KeyboardInterrupt

        return progress

    return after


@pytest.fixture
def cpus():
    """The two CPU devices, for tests of what a sweep does on a CPU alone."""
    return jax.devices("cpu")


@pytest.fixture
def gate():
    return np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]])


@pytest.fixture
def table():
    """53 rows, which no batch size below divides, with a noisy number to predict."""
    random = np.random.default_rng(0)
    x = random.normal(size=(53, 5))
    return x, x @ [1, -2, 0.5, 0, 1] + random.normal(size=53)
