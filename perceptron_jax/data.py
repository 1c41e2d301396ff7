"""`pj.data`: tables as people save them, turned into arrays, folds and scalings."""

from perceptron_jax.rows.dataset import Dataset as Dataset
from perceptron_jax.rows.dataset import Feature as Feature
from perceptron_jax.rows.dataset import Schema as Schema
from perceptron_jax.rows.folds import assign_folds as assign_folds
from perceptron_jax.rows.scaling import Scaling as Scaling
from perceptron_jax.rows.scaling import balanced_weights as balanced_weights
from perceptron_jax.rows.scaling import fit_scaling as fit_scaling
from perceptron_jax.tables.formats import source_files as source_files
from perceptron_jax.tables.reading.encoding import encode as encode
from perceptron_jax.tables.reading.encoding import load_like as load_like
from perceptron_jax.tables.reading.loading import load as load
