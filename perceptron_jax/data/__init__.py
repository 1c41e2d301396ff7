"""Tables as people save them, turned into arrays, folds and scalings. Needs NumPy, not JAX.

A reader (`readers`) returns a `Table`; `target` and `features` decide what its columns mean and
record that in a `Schema`; `matrix` builds `x`. `encoding` replays a schema on new rows.
"""

from perceptron_jax.data.dataset import Dataset as Dataset
from perceptron_jax.data.dataset import Feature as Feature
from perceptron_jax.data.dataset import Schema as Schema
from perceptron_jax.data.encoding import encode as encode
from perceptron_jax.data.encoding import load_like as load_like
from perceptron_jax.data.folds import assign_folds as assign_folds
from perceptron_jax.data.loading import load as load
from perceptron_jax.data.readers import source_files as source_files
from perceptron_jax.data.scaling import Scaling as Scaling
from perceptron_jax.data.scaling import balanced_weights as balanced_weights
from perceptron_jax.data.scaling import fit_scaling as fit_scaling
