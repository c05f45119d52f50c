"""Tables from formats that keep the features in one matrix, apart from ids and labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from bayesmil.bags.matrices import Matrix, stays_sparse
from bayesmil.data.access import dense
from bayesmil.io.limits import check_shape
from bayesmil.io.table import Table


def check_matrix(matrix: Matrix, what: str) -> None:
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf" or 0 in matrix.shape:
        raise ValueError(
            f"{what} must be a matrix of real numbers with a row for each instance, "
            f"but has shape {matrix.shape} and type {matrix.dtype}"
        )
    check_shape(matrix.shape[0], matrix.shape[1], matrix.size)


def as_text(values: NDArray[Any]) -> NDArray[Any]:
    """Ids or labels as text, with whole numbers written as such, and NaN as an empty cell."""
    distinct, codes = np.unique(values, return_inverse=True)
    return np.array([_text(value) for value in distinct.tolist()], dtype=object)[codes]


def _text(value: Any) -> str:
    if isinstance(value, float):
        return "" if np.isnan(value) else str(value).removesuffix(".0")
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def matrix_table(
    matrix: Matrix,
    roles: dict[str, tuple[str, NDArray[Any]]],
    names: Sequence[str] | None = None,
    rows: Sequence[int] | None = None,
) -> Table:
    """The matrix keeps its column numbers, and the roles follow it.

    `roles` gives, for "bag" and others, what to call their source and a value for each instance.
    `rows` are the rows' numbers, by default from 1. A sparse matrix is filled in, unless it is
    large and mostly empty.
    """
    n, width = matrix.shape
    for title, values in roles.values():
        if values.shape != (n,):
            raise ValueError(f"there are {n} instances, but {title} has {values.size} values")
    others = {width + k: as_text(values) for k, (_, values) in enumerate(roles.values())}
    cells, index = pd.DataFrame(others), pd.Index(rows or range(1, n + 1))
    if not (thin := sparse.issparse(matrix) and stays_sparse(n, width, matrix.nnz)):
        check_shape(n, width)
        cells = pd.concat([pd.DataFrame(dense(matrix), copy=False), cells], axis=1)
    return Table(
        cells.set_axis(index),
        None if names is None else [*names, *[""] * len(roles)],
        declared={role: width + k for k, role in enumerate(roles)},
        titles={width + k: title for k, (title, _) in enumerate(roles.values())},
        sparse_cells=(sparse.csc_array(matrix), index) if thin else None,
    )
