"""Names that every layer shares. They need no JAX, so reading results does not wait for it."""

# How a run can end. Its status is the first of these that holds.
STATUSES = ("diverged", "separated", "cycling", "collapsed", "converged", "unfinished")
DIVERGED, SEPARATED, CYCLING, COLLAPSED, CONVERGED, UNFINISHED = range(len(STATUSES))

# The axes of a command-line sweep, as its flags and the columns of `runs.csv` name them.
TEXT_AXES = ("method", "hidden", "activation", "optimizer")
TRACED_AXES = ("learning_rate", "l2", "l1", "init_scale", "momentum")
AXES = (*TEXT_AXES, "batch_size", *TRACED_AXES)

METRICS = ("train_loss", "train_score", "val_loss", "val_score")
