"""The command line: `perceptron-jax COMMAND`, with one module for each command."""

import gc
import importlib
import os
import sys
from collections.abc import Sequence

from perceptron_jax import __version__
from perceptron_jax.errors import SPELL_AS_FLAGS, UsageError

COMMANDS = {
    "sweep": "train a grid of settings, rank them, and write a results folder",
    "predict": "apply a sweep's winner to a table",
    "plot": "redraw the figures of saved sweeps",
    "reproduce": "run the shipped experiments and check their claims",
}
_USAGE = "\n".join(
    [
        "Usage: perceptron-jax COMMAND [--flag=value ...]\n",
        *(f"  {name:<11}{job}" for name, job in COMMANDS.items()),
        "\nperceptron-jax COMMAND --help shows a command's flags.",
    ]
)


def run(arguments: Sequence[str]) -> int:
    """Run a command. The exit status is 2 for a mistake in its use, and 1 for any other failure."""
    name, *rest = arguments or ["--help"]
    if name in ("--help", "-h", "help", "--version"):
        print(f"perceptron-jax {__version__}" if name == "--version" else _USAGE)
        return 0
    spelling = SPELL_AS_FLAGS.set(True)
    try:
        if name not in COMMANDS:
            raise UsageError(f"Unknown command {name!r}. Choose from: {', '.join(COMMANDS)}.")
        command = importlib.import_module(f"{__name__}.{name}").COMMAND
        if {"--help", "-h", "--helpfull", "--helpshort"} & set(rest):
            print(command.help())
            return 0
        return command.action(command.parse(rest))
    except UsageError as error:
        return _fail(2, f"Error: {error}")
    except KeyboardInterrupt:
        return _fail(
            130, "Interrupted." + " The same command resumes the sweep." * (name == "sweep")
        )
    except BrokenPipeError:
        return 141
    except OSError as error:
        return _fail(1, f"Error: {error}. Put that right, and run the same command again.")
    finally:
        SPELL_AS_FLAGS.reset(spelling)


def main() -> None:
    # Importing JAX and tracing functions make many objects that live until the end. The garbage
    # collector would scan them again and again, so it is made to run less often.
    gc.set_threshold(100_000)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    status = run(sys.argv[1:])
    # The process ends with os._exit, because a normal exit would wait for XLA's compiler threads,
    # and for other hosts of the sweep that may have died.
    try:
        sys.stdout.flush()
    finally:
        os._exit(status)


def _fail(status: int, message: str) -> int:
    print(message, file=sys.stderr, flush=True)
    return status
