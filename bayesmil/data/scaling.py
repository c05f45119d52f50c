"""Standardisation, which makes every result independent of the features' units."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from bayesmil.bags import Bags
from bayesmil.bags.matrices import Matrix
from bayesmil.data.access import (
    check_finite,
    dense,
    first_rows,
    is_large,
    is_sparse,
    pieces,
    raw_blocks,
    spans_of,
    stack,
)
from bayesmil.data.centred import Centred
from bayesmil.data.coding import Coding
from bayesmil.data.workers import Workers

_HIGHEST = 3.0
"""That of an exponential distribution. A Gaussian has 1.7."""
_OTHER_UNITS = 5
"""Sites that measure alike differ by far less."""
_FEW_UNITS = 4
"""In the last place: the error that a short calculation leaves."""


@dataclass(frozen=True)
class Scaling:
    """``z = (x - center) * gain``, where `gain` is 1 / sd, or 0 for a constant feature.

    `log_size` is the mean of ``log K`` over the training bags' sizes ``K``. A scaling of several
    tasks has the task as the first axis of all three, and indexing gives one task's. All tasks
    share the `coding` of any covariates, and the `smoothing` of `bayesmil.data.neighbours`.
    """

    center: np.ndarray
    gain: np.ndarray
    log_size: np.ndarray
    coding: Coding | None = None
    smoothing: float = 0.0

    @classmethod
    def learn(cls, bags: Bags, *workers: Workers) -> Self:
        """Measure each feature over all instances, in the one pass that also finds any NaN."""
        # Small data are summed in float64. Large data keep their precision, a block at a time.
        dtype = None if is_large(bags, share=0.02) else np.float64
        shares = [s for each in workers or [Workers(bags, 0)] for s in each.map(_measure, dtype)]
        count, center, squares = reduce(_Moments.merged, chain.from_iterable(shares))
        if not np.isfinite(squares).all():
            check_finite(bags)
            raise ValueError(f"Feature {np.isfinite(squares).argmin()} is too large to square.")
        sd = np.sqrt(squares.clip(min=0) / count)
        varies = ~_only_rounding(bags, center, sd)
        gain = np.divide(1, sd, out=np.zeros_like(sd), where=varies)
        return cls(center, gain, np.asarray(np.average(np.log(bags.sizes), weights=bags._weights)))

    @classmethod
    def of_tasks(cls, scalings: Sequence[Self]) -> Self:
        """One scaling from each task's."""
        columns = zip(*((s.center, s.gain, s.log_size) for s in scalings), strict=True)
        center, gain, log_size = map(np.array, columns)
        return cls(center, gain, log_size, scalings[0].coding, scalings[0].smoothing)

    def __getitem__(self, task: int) -> Self:
        own = self.center[task], self.gain[task], self.log_size[task]
        return type(self)(*own, self.coding, self.smoothing)

    def design(self, bags: Bags) -> np.ndarray:
        """The coded covariates, shape (bags, terms). Without any there are no terms."""
        return np.empty((len(bags), 0)) if self.coding is None else self.coding.design(bags)

    def evened(self) -> Self:
        """One gain for all features, for a basis whose functions' sizes carry meaning."""
        variances = self.gain[self.varies] ** -2.0
        gain = 1 / np.sqrt(variances.mean()) if variances.size else 0
        return replace(self, gain=gain * self.varies.astype(float))

    def levelled(self, bags: Bags, workers: Workers) -> Self:
        """With less gain for features that are rare, such as words, and so far out when present.

        The root of a feature's kurtosis is about its height in sds, and is brought down to a limit.
        """
        dtype = np.float32 if is_large(bags, width=bags.n_features) else np.float64
        shares = workers.map(_fourth_powers, self, dtype)
        fourth = sum(chain.from_iterable(shares)) / bags.sizes.sum()
        return replace(self, gain=self.gain / np.maximum(np.sqrt(fourth) / _HIGHEST, 1))

    @property
    def varies(self) -> np.ndarray:
        """Which features the model can learn from."""
        return self.gain > 0

    def transform(self, rows: Matrix, dtype: DTypeLike = np.float64) -> np.ndarray:
        """Standardise instances of shape (instances, features), as a dense array."""
        work = np.result_type(rows.dtype, dtype)
        scaled = dense(rows) - self.center.astype(work, copy=False)
        scaled *= self.gain.astype(work, copy=False)
        return scaled.astype(dtype, copy=False)

    def standardised(self, rows: Matrix) -> Matrix:
        """The same, but sparse instances stay sparse."""
        if not sparse.issparse(rows):
            return self.transform(rows)
        values = rows.multiply(self.gain).tocsr()
        return Centred(values, np.ones(rows.shape[0]), self.center * self.gain)

    def to_user_units(
        self, weights: np.ndarray, intercept: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The weights (..., features) and intercept (...) that give the same logit from raw x."""
        coef = weights * self.gain
        return coef, intercept - np.vecdot(coef, self.center)


def in_other_units(spreads: np.ndarray, shifts: np.ndarray) -> bool:
    """Whether most features' sds, as multiples of others', or means, in those sds, are far off."""
    known = np.isfinite(spreads) & (spreads > 0)
    apart = np.maximum(np.maximum(spreads, 1 / spreads.clip(min=1e-300)), abs(shifts))[known]
    return bool(known.any() and np.median(apart) > _OTHER_UNITS)


def _only_rounding(bags: Bags, center: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """Which features are constant, but for rounding in float64 or in float32.

    A time in seconds may vary as little, against its size, as float32's rounding does. But it takes
    many values, or whole ones, and rounding leaves only a few fractions.
    """
    constant = sd <= _FEW_UNITS * np.finfo(np.float64).eps * np.abs(center)
    doubtful = ~constant & (sd <= _FEW_UNITS * np.finfo(np.float32).eps * np.abs(center))
    if doubtful.any():
        sample = first_rows(bags, 64, 8)
        for k in np.flatnonzero(doubtful):
            values = np.unique(sample[:, k])
            few = len(values) <= min(4 * _FEW_UNITS, len(sample) / 2)
            constant[k] = few and bool((values % 1).any())
    return constant


class _Moments(NamedTuple):
    """Each feature's mean and summed squared deviation."""

    n: float
    mean: np.ndarray
    squares: np.ndarray

    @np.errstate(invalid="ignore", over="ignore")
    def merged(self, other: "_Moments") -> "_Moments":
        n, gap = self.n + other.n, other.mean - self.mean
        squares = self.squares + other.squares + gap**2 * (self.n * other.n / n)
        return _Moments(n, self.mean + gap * (other.n / n), squares)


def _fourth_powers(bags: Bags, scaling: Scaling, dtype: type) -> list[np.ndarray]:
    """Summed over each piece of the bags."""
    scaled = (scaling.transform(rows, dtype) for rows in pieces(bags))
    return [np.einsum("ij,ij->j", np.square(z, out=z), z).astype(float) for z in scaled]


def _measure(bags: Bags, dtype: type | None) -> list[_Moments]:
    """For each block, or for its bags of each weight."""
    if bags._weights is None:
        return _measure_once(bags, dtype)
    parts = []
    for span in [slice(None)] if is_sparse(bags) else spans_of(bags):
        for weight in np.unique(weights := bags._weights[span]):
            own = _measure_once(bags[span][weights == weight], dtype)
            parts += [_Moments(weight * n, mean, weight * squares) for n, mean, squares in own]
    return parts


@np.errstate(invalid="ignore", over="ignore")
def _measure_once(bags: Bags, dtype: type | None) -> list[_Moments]:
    if is_sparse(bags):
        return [_measure_sparse(stack(bags))]
    return [_measure_dense(rows, dtype) for _, rows in raw_blocks(bags)]


def _measure_dense(arrays: Sequence[np.ndarray], dtype: type | None) -> _Moments:
    # Differences from one instance are exactly zero in a constant column.
    origin = arrays[0][0]
    n, sums, squares = 0, np.zeros(len(origin)), np.zeros(len(origin))
    for array in arrays:
        shifted = np.subtract(array, origin, dtype=dtype)
        ones = np.ones(len(array), dtype=shifted.dtype)
        n += len(array)
        sums += np.dot(ones, shifted)
        squares += np.dot(ones, np.square(shifted, out=shifted))
    return _Moments(n, origin + sums / n, squares - sums**2 / n)


def _measure_sparse(rows: sparse.csr_array) -> _Moments:
    n, width = rows.shape
    stored = np.bincount(rows.indices, minlength=width)
    origin = np.zeros(width)
    origin[rows.indices] = rows.data
    origin[stored < n] = 0
    shifted = rows.data - origin[rows.indices]
    sums, squares = (np.bincount(rows.indices, v, width) for v in (shifted, shifted**2))
    return _Moments(n, origin + sums / n, squares - sums**2 / n)
