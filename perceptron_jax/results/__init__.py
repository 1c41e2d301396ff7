"""The arrays that a sweep gives, with their axes. This needs NumPy, and not JAX."""
