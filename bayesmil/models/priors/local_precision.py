"""The integral over one feature's precision under the hierarchical prior, as tables.

With ``1 / local ~ Gamma(nu / 2, nu / 2)``, a bound on the variance, and ``T`` weights, the
precision given the weights is a multiple of ``x + z``, where ``z`` follows from them and::

    p(x) = x^(nu / 2 - 1) (x + z)^(T / 2) exp(-x) / F(z)

``F`` is Tricomi's function, which SciPy takes a microsecond to give. Quadrature gives it here, on
an even grid of ``log z``, with the quantiles of ``x``.
"""

from functools import cache

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.ndimage import map_coordinates
from scipy.special import logsumexp, ndtr, softmax

_LOG_Z, _SCORES = np.linspace(-20, 20, 201), np.linspace(-5, 5, 101)
"""The tables' grids, which reach beyond any state that a chain accepts."""
_FINER = 50
"""Lines between this many more nodes give ``log F`` to within a millionth for each weight."""


class LocalPrecision:
    def __init__(self, nu: float, count: int) -> None:
        x = np.exp(log_x := np.linspace(-50 / nu, np.log(count + nu + 50), 4000))
        joint = nu / 2 * log_x + count / 2 * np.log(x + np.exp(_LOG_Z)[:, None]) - x
        nodes, self._step = np.linspace(_LOG_Z[0], _LOG_Z[-1], _FINER * len(_LOG_Z), retstep=True)
        values = CubicSpline(_LOG_Z, logsumexp(joint, axis=1))(nodes)
        self._slopes = np.diff(values) / self._step
        self._offsets = values[:-1] - self._slopes * nodes[:-1]
        masses = softmax(joint, axis=1)
        below = masses.cumsum(axis=1) - masses / 2
        self._quantiles = np.array([np.interp(ndtr(_SCORES), each, log_x) for each in below])

    def log_integral(self, log_z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The offset and slope of the line that ``log F`` follows there, but for a constant."""
        cell = ((log_z - _LOG_Z[0]) / self._step).astype(np.intp)
        return self._offsets.take(cell, mode="clip"), self._slopes.take(cell, mode="clip")

    def draw(self, log_z: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """An ``x`` for each."""
        given = (log_z, _LOG_Z), (rng.standard_normal(log_z.shape), _SCORES)
        places = [(values - grid[0]) / (grid[1] - grid[0]) for values, grid in given]
        return np.exp(map_coordinates(self._quantiles, places, order=1, mode="nearest"))


tables = cache(LocalPrecision)
