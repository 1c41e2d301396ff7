"""Where the shipped configs are."""

from pathlib import Path


def configs_folder() -> Path:
    """Inside an installed package, or beside the package in a checkout."""
    package = Path(__file__).parent
    return package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
