"""What `Bags` knows about each bag. A field in `FIELDS` follows its bag through every operation."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike


def _labels(name: str, values: ArrayLike, n_bags: int) -> np.ndarray:
    """One number or text per bag."""
    array = np.asarray(values)
    if array.shape != (n_bags,):
        raise ValueError(f"{name} needs one value for each of {n_bags} bags; got {array.shape}.")
    if (missing := pd.isna(np.asarray(values, dtype=object))).any():
        raise ValueError(f"{name} has no value for the bag at position {missing.argmax()}.")
    if array.dtype == object:
        array = np.array([str(v) if isinstance(v, tuple) else v for v in array.tolist()])
    return array if array.dtype.kind in "biufU" else array.astype(str)


def _integer_arrays(name: str, values: Sequence[ArrayLike], n_bags: int) -> list[np.ndarray]:
    if len(values) != n_bags:
        raise ValueError(f"{name} needs one array for each of {n_bags} bags; got {len(values)}.")
    arrays = map(np.asarray, values)
    return [array if array.dtype.kind == "i" else array.astype(np.int64) for array in arrays]


FIELDS: dict[str, Callable[[str, Any, int], Any]] = {
    "ids": _labels,
    "tasks": _labels,
    "groups": _labels,
    "boxes": _integer_arrays,
}
"""Each field, with the function that checks and converts what the user gave."""


def checked_fields(given: Mapping[str, Any], n_bags: int) -> dict[str, Any]:
    """Every field, or None where it is absent. The ids are by default the positions."""
    fields = {
        name: None if given[name] is None else check(name, given[name], n_bags)
        for name, check in FIELDS.items()
    }
    return fields if fields["ids"] is not None else fields | {"ids": np.arange(n_bags)}


def check_boxes(boxes: list[np.ndarray] | None, ids: np.ndarray, sizes: np.ndarray) -> None:
    """Each instance needs its four sides."""
    for name, size, box in zip(ids.tolist(), sizes, boxes or (), strict=False):
        if box.shape != (size, 4):
            raise ValueError(f"The boxes of bag {name!r} need shape ({size}, 4); got {box.shape}.")


def take(values: Any, index: np.ndarray) -> Any:
    """One field, for the bags at `index`."""
    if values is None:
        return None
    return [values[i] for i in index] if isinstance(values, list) else values[index]


def joined_fields(parts: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The fields that every part has, end to end.

    If some parts have groups, a bag without one forms a group with the bags of the same id.
    """
    if any(part["groups"] is not None for part in parts):
        parts = [p if p["groups"] is not None else p | {"groups": p["ids"]} for p in parts]
    columns = {name: [part[name] for part in parts] for name in FIELDS}
    return {
        name: [v for part in values for v in part]
        if isinstance(values[0], list)
        else np.concatenate(values)
        for name, values in columns.items()
        if all(part is not None for part in values)
    }
