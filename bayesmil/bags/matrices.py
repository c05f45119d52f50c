"""Turn what users hand over as one bag into a matrix of floats, or say what is wrong with it."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesmil.bags.stored import StoredBag

type Matrix = Any
"""One bag's instances, shape (instances, features)."""

_FEW_CELLS, _FEW_COLUMNS, _SPARSE = 4_000_000, 10_000, 0.1


def stays_sparse(rows: int, columns: int, values: int) -> bool:
    """Whether a matrix that comes as its non-zero `values` is too large and empty to fill in."""
    large = rows * columns > _FEW_CELLS or columns > _FEW_COLUMNS
    return large and values < _SPARSE * rows * columns


def as_matrices(
    items: Sequence[Any], ids: np.ndarray, names: Iterable[Hashable] | None
) -> tuple[list[Matrix], list[Hashable] | None]:
    """Convert every bag, and return the feature names: those given, or the DataFrames' own."""
    items = [tidy_columns(item) if isinstance(item, pd.DataFrame) else item for item in items]
    first = next((item for item in items if isinstance(item, pd.DataFrame)), None)
    columns = None if first is None else column_names(first)
    names = columns if names is None else list(names)
    if names is not None and columns is not None and set(names) == set(columns):
        columns = names
    matrices: list[Matrix] = []
    labels = ids.tolist()
    for label, item in zip(labels, items, strict=True):
        if columns is not None and isinstance(item, pd.DataFrame) and list(item) != columns:
            item = item.iloc[:, match_names(list(item), columns, f"Bag {label!r}")]
        matrix = as_matrix(item, label)
        if matrices and matrix.shape[1] != matrices[0].shape[1]:
            raise ValueError(
                f"Bag {label!r} has {matrix.shape[1]} features, "
                f"but bag {labels[0]!r} has {matrices[0].shape[1]}."
            )
        matrices.append(matrix)
    if any(map(sparse.issparse, matrices)):
        matrices = [_as_csr(matrix) for matrix in matrices]
    return matrices, names


def as_matrix(item: Any, label: Hashable) -> Matrix:
    """One bag as float32 or float64: an array, a CSR matrix, or a bag that stays on disk."""
    if isinstance(item, StoredBag):
        return item
    if np.ma.is_masked(item):
        item = item.astype(np.float64).filled(np.nan)
    try:
        array = _as_csr(item) if sparse.issparse(item) else np.asarray(item)
    except ValueError:
        raise ValueError(f"The instances of bag {label!r} differ in length.") from None
    if array.ndim and not array.shape[0]:
        raise ValueError(f"Bag {label!r} is empty: a bag needs at least one instance.")
    if array.ndim != 2 or not array.shape[1]:
        raise ValueError(f"Bag {label!r} needs shape (instances, features); got {array.shape}.")
    if array.dtype in (np.float32, np.float64):
        return array
    if array.dtype.kind in "biuf":
        return array.astype(np.float32 if array.dtype == np.float16 else np.float64)
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: bag {label!r} holds complex numbers.")
    return numeric_values(pd.DataFrame(item), np.full(len(array), label))


def _as_csr(item: Any) -> sparse.csr_array:
    if isinstance(item, sparse.csr_array) and item.has_canonical_format:
        return item
    matrix = sparse.csr_array(item, copy=True)
    matrix.sum_duplicates()
    return matrix


def numeric_values(frame: pd.DataFrame, bag_of_row: np.ndarray) -> np.ndarray:
    """A table's cells as floats. Missing cells become NaN; text is an error."""
    if all(dtype == np.float32 for dtype in frame.dtypes):
        return frame.to_numpy()
    numbers = frame.copy(deep=False)
    for k, (name, column) in enumerate(frame.items()):
        if pd.api.types.is_numeric_dtype(column):
            continue
        converted = pd.to_numeric(column.astype(object), errors="coerce")
        if (bad := (converted.isna() & column.notna()).to_numpy()).any():
            row = int(bad.argmax())
            raise ValueError(
                f"Bag {bag_of_row.tolist()[row]!r}, column {name!r}: "
                f"{column.iloc[row]!r} is not a number."
            )
        numbers.isetitem(k, converted)
    return numbers.to_numpy(dtype=np.float64, na_value=np.nan)


def tidy_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """The labels 0, 1, ... are positions, and are put in order. Any others are names, as text."""
    labels = frame.columns.tolist()
    if all(isinstance(label, str) for label in labels):
        return frame
    if set(labels) == set(range(len(labels))):
        return frame.sort_index(axis=1)
    return frame.set_axis([str(label) for label in labels], axis=1)


def column_names(frame: pd.DataFrame) -> list[Hashable] | None:
    """The names of a frame from `tidy_columns`, if it has any."""
    return list(frame) if all(isinstance(name, str) for name in frame) else None


def check_names(names: Sequence[Hashable], n_features: int) -> np.ndarray:
    """Feature names as an array of distinct strings."""
    text = [str(name) for name in names]
    if len(text) != n_features:
        raise ValueError(f"There are {len(text)} feature names for {n_features} features.")
    if repeated := [name for name, count in Counter(text).items() if count > 1]:
        raise ValueError(f"Feature names must be distinct; repeated: {listing(repeated)}.")
    return np.array(text, dtype=object)


def match_names(have: Iterable[Hashable], want: Iterable[Hashable], who: str) -> np.ndarray:
    """The positions in `have` of the names in `want`, which must be the same set."""
    have = list(have)
    position = {name: k for k, name in enumerate(have)}
    wanted = dict.fromkeys(want)
    faults = []
    if repeated := [name for name, count in Counter(have).items() if count > 1]:
        faults.append(f"repeats the columns {listing(repeated)}")
    if missing := [name for name in wanted if name not in position]:
        faults.append(f"is missing the columns {listing(missing)}")
    if extra := [name for name in position if name not in wanted]:
        faults.append(f"has the unexpected columns {listing(extra)}")
    if faults:
        raise ValueError(f"{who} {' and '.join(faults)}.")
    return np.array([position[name] for name in wanted])


def listing(values: Sequence[Any] | np.ndarray, most: int = 8) -> str:
    """A short, readable list for an error message."""
    shown = [value.item() if isinstance(value, np.generic) else value for value in values[:most]]
    rest = f" and {len(values) - most} more" if len(values) > most else ""
    return ", ".join(map(repr, shown)) + rest
