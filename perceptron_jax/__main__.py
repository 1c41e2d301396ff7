"""`python -m perceptron_jax COMMAND`."""

from perceptron_jax.cli import main

if __name__ == "__main__":
    main()
