"""Kinds of label. Each is one file in `kinds`, with an `Outcome` that bears its name."""

from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import Any

NAMES = tuple(module.name for module in iter_modules([str(Path(__file__).parent / "kinds")]))


def kind_of(name: str) -> Any:
    """It imports late, so that the command's help does not wait."""
    return getattr(import_module(f"{__name__}.kinds.{name}"), name.capitalize())
