"""What `Bags` knows about each bag. A field in `FIELDS` follows its bag through every operation."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesmil.bags.covariates import as_covariates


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


def _one_each[T](name: str, values: Sequence[T], n_bags: int) -> Sequence[T]:
    if len(values) != n_bags:
        raise ValueError(f"{name} needs one array for each of {n_bags} bags; got {len(values)}.")
    return values


def _categoricals(name: str, values: Sequence[ArrayLike], n_bags: int) -> list[pd.Categorical]:
    return [pd.Categorical(each) for each in _one_each(name, values, n_bags)]


def _integer_arrays(name: str, values: Sequence[ArrayLike], n_bags: int) -> list[np.ndarray]:
    arrays = map(np.asarray, _one_each(name, values, n_bags))
    return [array if array.dtype.kind == "i" else array.astype(np.int64) for array in arrays]


FIELDS: dict[str, Callable[[str, Any, int], Any]] = {
    "ids": _labels,
    "tasks": _labels,
    "groups": _labels,
    "boxes": _integer_arrays,
    "slides": _categoricals,
    "covariates": as_covariates,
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


def check_slides(slides: list[pd.Categorical] | None, ids: np.ndarray, sizes: np.ndarray) -> None:
    """Each instance needs the name of its slide."""
    for name, size, own in zip(ids.tolist(), sizes, slides or (), strict=False):
        if len(own) != size:
            raise ValueError(f"slides needs {size} names for bag {name!r}; got {len(own)}.")


def take(values: Any, index: np.ndarray) -> Any:
    """One field, for the bags at `index`."""
    if values is None:
        return None
    if isinstance(values, pd.DataFrame):
        return values.take(index).reset_index(drop=True)
    return [values[i] for i in index] if isinstance(values, list) else values[index]


def joined_fields(parts: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The fields that every part has, end to end.

    If some parts have groups, a bag without one forms a group with the bags of the same id.
    """
    if any(part["groups"] is not None for part in parts):
        parts = [p if p["groups"] is not None else p | {"groups": p["ids"]} for p in parts]
    columns = {name: [part[name] for part in parts] for name in FIELDS}
    names = [None if part is None else sorted(part) for part in columns["covariates"]]
    if any(own != names[0] for own in names):
        raise ValueError(f"Every task needs the same covariates, but they have {names}.")
    return {
        name: _joined(values)
        for name, values in columns.items()
        if all(part is not None for part in values)
    }


def _joined(values: list[Any]) -> Any:
    if isinstance(values[0], pd.DataFrame):
        levelled = {name: "category" for part in values for name in part.select_dtypes("category")}
        return pd.concat(values, ignore_index=True).astype(levelled)
    return (
        [v for part in values for v in part]
        if isinstance(values[0], list)
        else np.concatenate(values)
    )
