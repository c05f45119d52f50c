"""A sparse matrix with its columns' means taken out, which is never made dense."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

_WORTH_CUTTING = 1_000_000
"""In values. A smaller operand is copied sooner than its used rows are found."""


@dataclass(frozen=True)
class Centred:
    """``values - outer(left, right)``, with the operations that the solver needs of a matrix."""

    values: sparse.csr_array | sparse.csc_array
    left: np.ndarray
    right: np.ndarray

    __array_ufunc__ = None  # Makes ``array @ self`` come here.

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    @property
    def dtype(self) -> np.dtype:
        return self.right.dtype

    @property
    def T(self) -> "Centred":
        return Centred(self.values.T, self.right, self.left)

    def __getitem__(self, rows: np.ndarray) -> "Centred":
        return Centred(self.values[rows], self.left[rows], self.right)

    def __mul__(self, factors: np.ndarray) -> "Centred":
        """Scale the columns by a vector, or the rows by a column."""
        old, along = self.values, factors.ravel()
        by_index = (old.format == "csr") == (factors.ndim == 1)
        each = along[old.indices] if by_index else along.repeat(np.diff(old.indptr))
        values = type(old)((old.data * each, old.indices, old.indptr), shape=old.shape)
        if factors.ndim == 1:
            return Centred(values, self.left, self.right * factors)
        return Centred(values, self.left * factors[:, 0], self.right)

    def __matmul__(self, other: Any) -> np.ndarray:
        if isinstance(other, Centred):
            product = (self.values @ other.values).toarray()
            product -= np.outer(self.values @ other.left, other.right)
        elif self.values.format == "csr" and other.ndim == 2 and other.size > _WORTH_CUTTING:
            # SciPy copies a transposed operand whole: hand it only the rows that it will use.
            used = np.flatnonzero(np.bincount(self.values.indices, minlength=self.shape[1]))
            product = self.values[:, used] @ other[used]
        else:
            product = self.values @ other
        product -= np.multiply.outer(self.left, self.right @ other)
        return product

    def __rmatmul__(self, other: np.ndarray) -> np.ndarray:
        return (self.T @ other.T).T

    def combined(self, mixing: sparse.csr_array) -> "Centred":
        """``mixing @ self``, which is still sparse."""
        return Centred(mixing @ self.values, mixing @ self.left, self.right)


def columns(matrix: np.ndarray | Centred, index: np.ndarray) -> np.ndarray:
    """Some columns of either kind of matrix, as a dense array."""
    if not isinstance(matrix, Centred):
        return matrix[:, index]
    return matrix.values[:, index].toarray() - np.outer(matrix.left, matrix.right[index])


def with_last_columns(matrix: Any, last: np.ndarray, diagonal: np.ndarray) -> Any:
    """Either kind of matrix with `last` for its last, empty columns; and a `diagonal` below it."""
    if not (count := len(diagonal)):
        return matrix
    if isinstance(matrix, Centred):
        zeros = sparse.csr_array((count, matrix.shape[1] - count))
        values = sparse.vstack([matrix.values[:, :-count], zeros])
        longer: Any = Centred(values, np.pad(matrix.left, (0, count)), matrix.right[:-count])
    else:
        longer = np.pad(matrix[:, :-count], ((0, count), (0, 0)))
    return side_by_side([longer, np.vstack([last, np.diag(diagonal)])])


def less_mixed(matrix: Any, left: sparse.csr_array, right: sparse.csr_array) -> Any:
    """``(I - left @ right) @ matrix``, for either kind."""
    if not isinstance(matrix, Centred):
        return matrix - left @ (right @ matrix)
    values, own = (less_mixed(part, left, right) for part in (matrix.values, matrix.left))
    return Centred(values, own, matrix.right)


def side_by_side(parts: Sequence[Any]) -> Any:
    """Join matrices by their columns. The first may be of either kind, and the result is of its."""
    first, *rest = parts
    if not isinstance(first, Centred):
        return np.hstack(parts)
    values = sparse.hstack([first.values, *map(sparse.csr_array, rest)], format="csr")
    return Centred(values, first.left, np.pad(first.right, (0, values.shape[1] - first.shape[1])))
