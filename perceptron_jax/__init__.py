"""The perceptron and its loss functions in JAX."""
