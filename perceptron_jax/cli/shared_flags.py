"""The flags that more than one command takes. Defining them does not import JAX."""

from absl import flags

from perceptron_jax.cli import values
from perceptron_jax.names import STYLES

LAYOUT_TITLE = "The file's layout, where it is not detected"


def define_layout(flag_values: flags.FlagValues) -> None:
    """Each of these flags is passed on as the keyword of the same name in `data.load`."""
    flags.DEFINE_boolean("header", None, "whether the first row names the columns", flag_values)
    flags.DEFINE_integer(
        "skip",
        None,
        "how many lines lie above the table",
        lower_bound=0,
        upper_bound=values.LARGEST_INTEGER,
        flag_values=flag_values,
    )
    flags.DEFINE(
        values.MARK,
        "separator",
        None,
        "one character, or comma, semicolon, tab, bar or space",
        flag_values,
    )
    flags.DEFINE_enum("decimal", None, [".", ","], "the decimal mark", flag_values)
    flags.DEFINE(values.NAME, "sheet", None, "the sheet of a workbook", flag_values)
    flags.DEFINE(
        values.NAME,
        "encoding",
        None,
        "the encoding of a text file, such as cp1252 (default: UTF-8)",
        flag_values,
    )


def define_style(flag_values: flags.FlagValues) -> None:
    flags.DEFINE_enum("style", "neurips", STYLES, "the sizes and fonts of the figures", flag_values)


def define_device(flag_values: flags.FlagValues) -> None:
    flags.DEFINE_enum(
        "device",
        "auto",
        ["auto", "cpu", "gpu", "tpu"],
        "the kind of device to train on",
        flag_values,
    )
    flags.DEFINE_boolean("cache", True, "keep compiled programs for the next run", flag_values)
