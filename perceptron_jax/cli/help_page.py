"""A command's help page, written from the definitions of its flags."""

import textwrap
from collections.abc import Mapping

from absl import flags

_PAGE_WIDTH = 100
_DESCRIPTION_COLUMN = 27


def page(summary: str, example: str, sections: Mapping[str, flags.FlagValues]) -> str:
    """The page for flags that are grouped under the titles of their sections."""
    paragraphs = [
        "\n".join(textwrap.fill(line, _PAGE_WIDTH) for line in summary.splitlines()),
        f"Example: {example}",
        *(_section(title, flag_values) for title, flag_values in sections.items()),
        _entry("--flagfile=PATH", "read more flags from a file, one to a line"),
    ]
    return "\n\n".join(paragraphs)


def _section(title: str, flag_values: flags.FlagValues) -> str:
    in_order = [flag_values[name] for name in flag_values]
    entries = [_entry(_usage(flag), _description(flag)) for flag in in_order]
    return "\n".join([f"{title}:", *entries])


def _entry(usage: str, description: str) -> str:
    """A flag with its description beside it, or below it if the flag is too long."""
    new_line = "\n" + " " * _DESCRIPTION_COLUMN
    left, right = f"  {usage}  ", new_line.join(_wrapped(description))
    if len(left) > _DESCRIPTION_COLUMN:
        return left.rstrip() + new_line + right
    return left.ljust(_DESCRIPTION_COLUMN) + right


def _wrapped(description: str) -> list[str]:
    """A description's lines. A default that does not fit on the last line starts a new one."""
    wrap = textwrap.TextWrapper(_PAGE_WIDTH - _DESCRIPTION_COLUMN, break_on_hyphens=False).wrap
    about, opening, default = description.partition("(default: ")
    lines = wrap(description)
    if opening + default in lines[-1]:
        return lines
    return wrap(about) + wrap(opening + default)


def _usage(flag: flags.Flag) -> str:
    """How a flag is typed, such as `--[no]trace` or `--seeds=COUNT`."""
    match flag.parser:
        case flags.BooleanParser():
            return f"--[no]{flag.name}"
        case flags.EnumParser(enum_values=choices):
            return f"--{flag.name}={'|'.join(choices)}"
        case flags.IntegerParser(lower_bound=least):
            return f"--{flag.name}={'COUNT' if least == 1 else 'N'}"
    return f"--{flag.name}={flag.parser.syntactic_help}"


def _description(flag: flags.Flag) -> str:
    """A flag's help, followed by its default if it has a fixed one."""
    text = " ".join(flag.help.split())
    if isinstance(flag.parser, flags.EnumParser):
        # absl starts an enum's help with "<a|b>: ", but the page shows the choices in the usage.
        text = text.partition(">: ")[2]
    if flag.default in (None, (), []):
        return text
    default = str(flag.default).lower() if flag.boolean else flag.default
    return f"{text} (default: {default})"
