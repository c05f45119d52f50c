"""Accept every form that `X` may take."""

from collections.abc import Iterator, Mapping, ValuesView
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import check_array

from bayesmil.bags.container import Bags
from bayesmil.bags.indexed import align_indices, is_indexed, is_named
from bayesmil.bags.matrices import column_names, match_names, numeric_values, tidy_columns


def as_bags(X: Any) -> Bags:
    """`Bags`, a sequence of matrices or a 3-D array as bags; a 2-D array as bags of one."""
    if isinstance(X, Bags):
        if not len(X):
            raise ValueError("There are no bags: at least one is needed.")
        return X
    if isinstance(X, Mapping) and not sparse.issparse(X):
        raise ValueError("X is a mapping: pass Bags(X.values(), ids=list(X)) instead.")
    if isinstance(X, Iterator | ValuesView):
        X = list(X)
    if isinstance(X, pd.DataFrame):
        X = tidy_columns(X)
        rows = numeric_values(X, np.arange(len(X)))
        return Bags(rows[:, None, :], feature_names=column_names(X))
    if hasattr(X, "__array__"):
        X = np.asarray(X)
    if _holds_matrices(X):
        return Bags(X)
    floats = [np.float64, np.float32]
    rows = check_array(X, accept_sparse="csr", dtype=floats, ensure_all_finite=False)
    if sparse.issparse(rows):
        return Bags(rows[i : i + 1] for i in range(rows.shape[0]))
    return Bags(rows[:, None, :])


def _holds_matrices(X: Any) -> bool:
    if isinstance(X, np.ndarray):
        return X.ndim > 2 or (X.ndim == 1 and X.dtype == object)
    if not isinstance(X, list | tuple):
        return False
    return not X or any(_is_matrix(item) for item in X)


def _is_matrix(item: Any) -> bool:
    if isinstance(item, list | tuple):
        return bool(item) and np.ndim(item[0]) > 0
    return len(np.shape(item)) > 1


def align(bags: Bags, names: np.ndarray | None, who: str = "X") -> Bags:
    """Put named features in the order of `names`. Without names on both sides, order stands."""
    if names is None or bags.feature_names is None or np.array_equal(names, bags.feature_names):
        return bags
    if is_indexed(names) != is_indexed(bags.feature_names):
        return bags
    if is_indexed(names):
        return align_indices(bags, names, who)
    order = match_names(bags.feature_names, names, who)
    return Bags(
        [bag[:, order] for bag in bags],
        ids=bags.ids,
        tasks=bags.tasks,
        groups=bags.groups,
        boxes=bags.boxes,
        feature_names=names,
    )


def join_tasks(data: Mapping[Any, tuple[Any, ArrayLike]]) -> tuple[Bags, np.ndarray]:
    """See `Bags.from_tasks`. A bag without a group forms one with the bags of the same id."""
    if not data:
        raise ValueError("There are no tasks: at least one is needed.")
    parts: list[Bags] = []
    for name, (X, y) in data.items():
        part = as_bags(X)
        first = parts[0] if parts else part
        if is_named(part.feature_names) != is_named(first.feature_names):
            raise ValueError(
                f"Task {name!r} cannot be aligned with the first: only one has named features."
            )
        parts.append(align(part, first.feature_names, f"Task {name!r}"))
        if part.n_features != first.n_features:
            raise ValueError(
                f"Task {name!r} has {part.n_features} features; the first has {first.n_features}."
            )
        if np.shape(y) != (len(part),):
            raise ValueError(f"Task {name!r} has {len(part)} bags, but y has shape {np.shape(y)}.")
    grouped = any(part.groups is not None for part in parts)
    groups = [part.ids if part.groups is None else part.groups for part in parts]
    boxed = all(part.boxes is not None for part in parts)
    joined = Bags(
        [item for part in parts for item in part._items],
        ids=np.concatenate([part.ids for part in parts]),
        tasks=[name for name, part in zip(data, parts, strict=True) for _ in range(len(part))],
        groups=np.concatenate(groups) if grouped else None,
        boxes=[box for part in parts for box in part.boxes or ()] if boxed else None,
        feature_names=parts[0].feature_names,
    )
    return joined, np.concatenate([np.asarray(y) for _, y in data.values()])


def check_finite(bags: Bags) -> None:
    """Name the first NaN or infinity, if there is one."""
    for label, bag in zip(bags.ids.tolist(), bags, strict=True):
        if np.isfinite(bag.data if sparse.issparse(bag) else bag).all():
            continue
        entries = sparse.coo_array(bag)
        first = np.isfinite(entries.data).argmin()
        row, column = int(entries.row[first]), int(entries.col[first])
        kind = "NaN" if np.isnan(entries.data[first]) else "infinity"
        name = column if bags.feature_names is None else bags.feature_names[column]
        raise ValueError(
            f"Bag {label!r} has {kind} in column {name!r} (instance {row}). "
            "Fill in or remove such values first."
        )
