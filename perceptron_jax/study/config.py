"""What a sweep is asked to do, and the defaults that depend on the data."""

import dataclasses
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from perceptron_jax.data import Dataset


@dataclasses.dataclass(frozen=True)
class Config:
    """One field for each flag that affects a sweep's results. None means "decide from the data"."""

    data: str = "xor"
    target: str | None = None
    task: str | None = None
    positive: str | None = None
    ignore: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    match_case: bool = False
    header: bool | None = None
    skip: int | None = None
    separator: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    group: str | None = None
    weight: str | None = None
    class_weight: str = "none"
    test_data: str | None = None
    scale: str | None = None
    folds: int | None = None

    method: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()
    activation: tuple[str, ...] = ("tanh",)
    optimizer: tuple[str, ...] = ("sgd",)
    batch_size: tuple[int, ...] = ()
    learning_rate: tuple[float, ...] = (0.003, 0.01, 0.03, 0.1, 0.3, 1.0)
    l2: tuple[float, ...] = (0.0,)
    l1: tuple[float, ...] = (0.0,)
    init_scale: tuple[float, ...] = (1.0,)
    momentum: tuple[float, ...] = ()

    seeds: int | None = None
    first_seed: int = 0
    epochs: int | None = None
    eval_every: int | None = None
    order: str = "shuffle"
    init: str | None = None
    schedule: str = "constant"
    keep_weights: str = "last"
    stop_early: bool = True
    dtype: str = "float32"
    trace: bool = False

    @property
    def read_options(self) -> dict[str, Any]:
        """How the file is laid out, for `data.load` and `data.load_like`."""
        names = ("header", "skip", "separator", "decimal", "sheet")
        return {name: getattr(self, name) for name in names}

    @property
    def load_options(self) -> dict[str, Any]:
        """The keywords of `data.load`."""
        names = "target positive ignore keep categorical numeric match_case group weight dtype"
        options = {name: getattr(self, name) for name in names.split()}
        return {**options, **self.read_options, "task": self.task or self._implied_task}

    @property
    def _implied_task(self) -> str | None:
        if self.method == ("mse",):
            return "regression"
        return "classification" if self.method else None


def with_defaults(config: Config, dataset: "Dataset") -> Config:
    """The config with its open choices settled for this data."""
    rows, classes = len(dataset.y), len(dataset.classes)
    methods = ("trick", "perceptron", "hinge", "log" if classes == 2 else "softmax")
    # Someone who gives the weights, or follows them, thinks in the table's own units.
    by_hand = config.trace or config.init not in (None, "random", "zeros")
    one_layer = by_hand or config.init == "zeros"
    defaults = {
        "method": (methods[:1] if config.trace else methods) if classes else ("mse",),
        "hidden": ("0",) if one_layer else ("0", "8" if dataset.toy else "16"),
        "batch_size": (1 if config.trace else 32,),
        "scale": "none" if dataset.toy or by_hand else "standard",
        "folds": 0 if config.trace else 5,
        "seeds": 16 if dataset.toy else 3,
        # A tiny table takes one step to an epoch; a large one needs few epochs.
        "epochs": 1000 if rows <= 32 else min(100, max(5, 50_000 // rows // 5 * 5)),
    }
    unset: dict[str, Any] = {
        name: value for name, value in defaults.items() if getattr(config, name) in (None, ())
    }
    return dataclasses.replace(config, **unset)
