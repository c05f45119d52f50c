"""A large matrix times a few vectors, compiled. Importing this module imports Numba.

BLAS repacks the matrix for every product, and with four vectors that takes most of its time. These
loops read it once, and are four to seven times as fast. All arrays are float32 and contiguous, and
have a multiple of four rows.
"""

import numba
import numpy as np


@numba.njit(nogil=True, fastmath=True)
def times(few: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """``few @ matrix``."""
    out = np.zeros((len(few), matrix.shape[1]), np.float32)
    for i in range(0, len(few), 4):
        for k in range(0, len(matrix), 4):
            a = few[i, k], few[i, k + 1], few[i, k + 2], few[i, k + 3]
            b = few[i + 1, k], few[i + 1, k + 1], few[i + 1, k + 2], few[i + 1, k + 3]
            c = few[i + 2, k], few[i + 2, k + 1], few[i + 2, k + 2], few[i + 2, k + 3]
            d = few[i + 3, k], few[i + 3, k + 1], few[i + 3, k + 2], few[i + 3, k + 3]
            m0, m1, m2, m3 = matrix[k], matrix[k + 1], matrix[k + 2], matrix[k + 3]
            o0, o1, o2, o3 = out[i], out[i + 1], out[i + 2], out[i + 3]
            for j in range(len(m0)):
                w, x, y, z = m0[j], m1[j], m2[j], m3[j]
                o0[j] += a[0] * w + a[1] * x + a[2] * y + a[3] * z
                o1[j] += b[0] * w + b[1] * x + b[2] * y + b[3] * z
                o2[j] += c[0] * w + c[1] * x + c[2] * y + c[3] * z
                o3[j] += d[0] * w + d[1] * x + d[2] * y + d[3] * z
    return out


@numba.njit(nogil=True, fastmath=True)
def times_transposed(few: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """``few @ matrix.T``."""
    out = np.zeros((len(few), len(matrix)), np.float32)
    for i in range(0, len(few), 4):
        a, b, c, d = few[i], few[i + 1], few[i + 2], few[i + 3]
        for k in range(0, len(matrix), 2):
            x, y = matrix[k], matrix[k + 1]
            ax = bx = cx = dx = ay = by = cy = dy = np.float32(0)
            for j in range(len(x)):
                ax, bx, cx, dx = (
                    ax + a[j] * x[j],
                    bx + b[j] * x[j],
                    cx + c[j] * x[j],
                    dx + d[j] * x[j],
                )
                ay, by, cy, dy = (
                    ay + a[j] * y[j],
                    by + b[j] * y[j],
                    cy + c[j] * y[j],
                    dy + d[j] * y[j],
                )
            out[i, k], out[i + 1, k], out[i + 2, k], out[i + 3, k] = ax, bx, cx, dx
            out[i, k + 1], out[i + 1, k + 1], out[i + 2, k + 1], out[i + 3, k + 1] = ay, by, cy, dy
    return out
