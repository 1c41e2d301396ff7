"""Rows in memory: their records, checks, folds and scaling. This needs NumPy, and not JAX."""
