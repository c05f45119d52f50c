"""Accept every form that `X` may take."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, ValuesView
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from bayesmil.bags.matrices import column_names, numeric_values, tidy_columns


def as_arrays(X: Any) -> tuple[Iterable[Any], list[Hashable] | None]:
    """A matrix for each bag, and any feature names. The rows of a 2-D `X` are bags of one."""
    if isinstance(X, Mapping) and not sparse.issparse(X):
        raise ValueError("X is a mapping: pass Bags(X.values(), ids=list(X)) instead.")
    if isinstance(X, Iterator | ValuesView):
        X = list(X)
    if isinstance(X, pd.DataFrame):
        X = tidy_columns(X)
        rows = numeric_values(X, np.arange(len(X)))
        return rows[:, None, :], column_names(X)
    if np.ma.is_masked(X):
        X = X.astype(np.promote_types(X.dtype, np.float32)).filled(np.nan)
    if hasattr(X, "__array__"):
        X = np.asarray(X)
    if _holds_matrices(X):
        return X, None
    floats = [np.float64, np.float32]
    rows = check_array(X, accept_sparse="csr", dtype=floats, ensure_all_finite=False)
    if sparse.issparse(rows):
        return (rows[i : i + 1] for i in range(rows.shape[0])), None
    return rows[:, None, :], None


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
