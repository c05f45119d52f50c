"""Accept every form that the labels of instances may take: arrays, masks or a table."""

import os
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesmil.bags.container import Bags
from bayesmil.bags.matrices import listing
from bayesmil.bags.words import is_missing, side

_LABELS = "1 (positive), 0 (negative), or NaN or empty (not annotated)"
_PREDICTED = {"instance", "lower", "upper"}
"""A table with these columns is one of our own, of instances' probabilities, and counts from 0."""


def as_instance_labels(given: Any, bags: Bags) -> list[np.ndarray]:
    """For each bag, an array of shape (instances,) that holds 1, 0 or NaN."""
    if isinstance(given, pd.DataFrame):
        return _from_frame(given, bags)
    if isinstance(given, str | os.PathLike):
        raise ValueError("instance_labels is a path: pass bayesmil.read_annotations(path, bags).")
    if isinstance(given, Mapping) or not np.iterable(given):
        raise ValueError("instance_labels must be a list with an array for each bag, or a table.")
    items = list(given)
    if len(items) != len(bags):
        raise ValueError(
            f"instance_labels needs one array for each of {len(bags)} bags; got {len(items)}. "
            "Give None for a bag without annotations."
        )
    return [_of_bag(item, bags, k) for k, item in enumerate(items)]


def mask_labels(mask: np.ndarray, boxes: np.ndarray, step: int = 1) -> np.ndarray:
    """1 for each box that holds a non-zero pixel of `mask`, which is reduced `step` times."""
    marked = mask != 0
    if marked.ndim == 3:  # Colours, and perhaps an opacity.
        opaque = marked[..., -1] if marked.shape[2] in (2, 4) else True
        marked = marked[..., : 3 if marked.shape[2] > 2 else 1].any(axis=-1) & opaque
    starts, ends = boxes[:, :2].clip(min=0) // step, -(-boxes[:, 2:] // step)
    # The last patches of a slide may hang over its edge, so only their starts must lie within.
    if (starts >= marked.shape).any():
        raise ValueError(
            f"the mask has the height and width {marked.shape}, but the patches reach "
            f"{tuple(ends.max(axis=0).tolist())}"
        )
    corners = np.hstack([starts, ends]).tolist()
    return np.array([marked[t:b, left:r].any() for t, left, b, r in corners], dtype=float)


def table_labels(
    owners: np.ndarray, instances: pd.Series, labels: pd.Series, bags: Bags, names: Collection[Any]
) -> list[np.ndarray]:
    """From a row for each instance: its bag's position, its own within that bag, and its label.

    `names` are all of the table's columns. Errors name a row by the index of `instances`.
    """
    rows, spans = instances.index, bags.sizes if bags._padded_to is None else bags._padded_to
    sizes = spans[owners]
    within = pd.to_numeric(instances, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    # Only a count from 1 reaches a bag's size. But one number alone may be a slip.
    from_zero = (within == 0).any()
    from_one = not from_zero and (within == sizes).any() and len(within) > 1
    within = within - from_one
    if (astray := ~((within >= 0) & (within < sizes) & (within == within.round()))).any():
        k = astray.argmax()
        raise ValueError(
            f"row {rows[k]} has the instance {str(instances.iloc[k])!r}, but those of bag "
            f"{listing(bags.ids[owners[[k]]])} are numbered 0 to {sizes[k] - 1}"
            + "; if some are counted from 1, subtract 1 from those"
            * bool(within[k] == sizes[k])
        )
    values, strange = _encoded(labels.to_numpy())
    if strange.any():
        k = strange.argmax()
        raise ValueError(f"row {rows[k]} has the label {str(labels.iloc[k])!r}; write {_LABELS}")
    ends, present = np.cumsum(spans), ~np.isnan(values)
    places = ends[owners] - sizes + within.astype(int)
    flat = np.full(ends[-1], np.nan)
    flat[places[present]] = values[present]
    if (clash := present & (flat[places] != values)).any():
        same = rows[present & (places == places[clash.argmax()])]
        raise ValueError(f"rows {listing(same)} give one instance conflicting labels")
    if len(rows) and not (from_zero or from_one or set(names) >= _PREDICTED):
        raise ValueError(
            "no row has the instance 0, so the instances may be counted from 1. If they are, "
            "subtract 1 from each. To show that they count from 0, add a row for instance 0 of "
            "any bag, with an empty label"
        )
    return [flat[start : start + n] for start, n in zip(ends - spans, bags.sizes, strict=True)]


def _from_frame(frame: pd.DataFrame, bags: Bags) -> list[np.ndarray]:
    if absent := [name for name in ("bag", "instance", "label") if name not in frame]:
        raise ValueError(
            f"A table of annotations needs the columns bag, instance and label; it lacks "
            f"{listing(absent)}."
        )
    keys, wanted = pd.DataFrame({"bag": bags.ids}), frame[["bag"]]
    if bags.tasks is not None and "task" in frame:
        keys, wanted = keys.assign(task=bags.tasks), frame[["bag", "task"]]
    known, asked = (pd.MultiIndex.from_frame(_as_text(table)) for table in (keys, wanted))
    single = ~known.duplicated(keep=False)
    found = known[single].get_indexer(asked)
    if (found < 0).any():
        key = asked[found.argmin()]
        fault = f"no bag has; the ids are {listing(bags.ids)}"
        if key in known:
            fault = "several bags have: add a column task, or give distinct ids"
        raise ValueError(f"The annotations name the bag {' of task '.join(key)!r}, which {fault}.")
    owners = np.flatnonzero(single)[found]
    return table_labels(owners, frame["instance"], frame["label"], bags, frame.columns)


def _as_text(table: pd.DataFrame) -> pd.DataFrame:
    """Ids match as text, and 3.0 is 3."""
    return table.convert_dtypes().astype(str).fillna("")


def _of_bag(item: Any, bags: Bags, k: int) -> np.ndarray:
    name, size = listing(bags.ids[[k]]), bags.sizes[k]
    if item is None:
        return np.full(size, np.nan)
    array = np.ma.filled(item.astype(object), np.nan) if np.ma.isMA(item) else np.asarray(item)
    if bags._padded_to is not None and array.shape in ((n := bags._padded_to[k],), (n, 1)):
        array = array[:size]
    if array.ndim in (2, 3) and bags.boxes is not None and array.shape != (size, 1):
        if array.dtype.kind not in "biuf" or np.isnan(array).any():
            raise ValueError(f"The mask of bag {name} must hold numbers, and no NaN.")
        try:
            return mask_labels(array, bags.boxes[k])
        except ValueError as error:
            raise ValueError(f"For bag {name}, {error}.") from None
    if array.size != size or array.shape[:1] not in ((), (size,)):
        hint = " A mask needs bags with boxes." * (array.ndim > 1)
        raise ValueError(
            f"Bag {name} has {size} instances, but its labels have the shape {array.shape}.{hint}"
        )
    values, strange = _encoded(array.ravel())
    if strange.any():
        raise ValueError(
            f"Bag {name} has the instance label {listing(array.ravel()[strange][:1])}. "
            f"Give {_LABELS}."
        )
    return values


def _encoded(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """1, 0 or NaN; and which are none of these. -1 is one such: to some it is "unknown"."""
    codes, distinct = pd.factorize(labels)
    meanings = np.array([*map(_meaning, distinct), np.nan])
    missing = np.append(is_missing(distinct), True)
    return np.where(missing, np.nan, meanings)[codes], (np.isnan(meanings) & ~missing)[codes]


def _meaning(label: Any) -> float:
    try:
        return number if (number := float(label)) in (0, 1) else np.nan
    except (TypeError, ValueError):
        return {1: 1.0, -1: 0.0, 0: np.nan}[side(label)]
