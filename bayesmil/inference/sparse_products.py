"""Two products with a wide sparse matrix, compiled. Importing this module imports Numba.

Both cost the sum of the squares of the columns' numbers of entries. SciPy would take ten to fifty
times as long, since it builds a sparse result for one and every entry of a product for the other.
"""

import numba
import numpy as np
from scipy import sparse


def lower_gram(matrix: sparse.csc_array) -> np.ndarray:
    """The lower triangle of ``matrix @ matrix.T``, dense. The indices must be sorted."""
    return _lower_gram(matrix.indptr, matrix.indices, matrix.data, matrix.shape[0])


def quadratic_forms(matrix: sparse.csc_array, middle: np.ndarray) -> np.ndarray:
    """``diag(matrix.T @ middle @ matrix)``, from the lower triangle of a symmetric `middle`."""
    return _forms(matrix.indptr, matrix.indices, matrix.data, np.ascontiguousarray(middle))


@numba.njit(nogil=True, fastmath=True)
def _lower_gram(starts: np.ndarray, rows: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    lower = np.zeros((size, size))
    for column in range(len(starts) - 1):
        first = numba.uint64(starts[column])
        for a in range(first, numba.uint64(starts[column + 1])):
            out, value = lower[rows[a]], values[a]
            for b in range(first, a + numba.uint64(1)):
                out[numba.uint64(rows[b])] += value * values[b]
    return lower


@numba.njit(nogil=True, fastmath=True)
def _forms(
    starts: np.ndarray, rows: np.ndarray, values: np.ndarray, middle: np.ndarray
) -> np.ndarray:
    forms = np.zeros(len(starts) - 1)
    for column in range(len(forms)):
        first = numba.uint64(starts[column])
        for a in range(first, numba.uint64(starts[column + 1])):
            row, across = middle[rows[a]], 0.0
            for b in range(first, a):
                across += row[numba.uint64(rows[b])] * values[b]
            forms[column] += values[a] * (2 * across + row[rows[a]] * values[a])
    return forms
