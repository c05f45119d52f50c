"""The user's names for the two classes, in a saved model and in the files given to it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesmil.io.labels import Labels


def describe_classes(y: NDArray[Any], names: NDArray[Any], noun: str = "bags") -> None:
    print(f"  positive: {names[1]} ({y.sum()} {noun}); negative: {names[0]} ({(y == 0).sum()})")


def shared_classes(labels: dict[Path, Labels]) -> NDArray[Any]:
    """The two class names, which all files that have two must agree on."""
    named = [(path, own.classes) for path, own in labels.items() if own.classes is not None]
    if not named:
        raise ValueError("every file has only one class; at least one needs both")
    first, classes = named[0]
    for path, own in named:
        if _keys(own) != _keys(classes):
            raise ValueError(
                f"{path} has the classes {own[0]} and {own[1]}, but {first} has {classes[0]} and "
                f"{classes[1]}; use the same names in every file"
            )
    return classes


def match_classes(
    path: Path | str, read: Callable[[object], Labels | None], names: NDArray[Any]
) -> NDArray[Any] | None:
    """A file's labels as 0 for ``names[0]`` and 1 for ``names[1]``; None if it has no labels.

    ``read(positive)`` reads the labels with that class as the positive one, and fails if no bag
    has it. The file may hold one of the classes only.
    """
    against_rest = names[0] == f"not {names[1]}"
    for side in (1, 0):
        with suppress(ValueError):
            if (labels := read(names[side])) is None:
                return None
            if labels.classes is None:
                return np.full(len(labels.y), side)
            if side and (against_rest or _keys(labels.classes) == _keys(names)):
                return labels.y
    labels = read(None)
    assert labels is not None
    if against_rest:
        return np.zeros(len(labels.y), dtype=int)
    found = np.unique(labels.y) if labels.classes is None else labels.classes
    fault = "another class" if len(found) == 1 else f"the classes {', '.join(map(str, found[:10]))}"
    raise ValueError(
        f"{path} has {fault}, where {names[0]} and {names[1]} are expected; "
        "use the same names in every file"
    )


def _keys(names: Sequence[Any] | NDArray[Any]) -> list[str]:
    return [str(name).casefold().removesuffix(".0") for name in names]
