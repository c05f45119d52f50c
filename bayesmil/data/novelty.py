"""How unlike the training bags a bag is, from a few numbers that hold none of their instances.

A bag has four statistics on standardised features: how far its mean lies from other bags' means (by
probabilistic PCA), how far its values lie from the raw zero, how far from the centre, and how much
its instances differ. Each is scaled by what is usual for a bag of its size, and the bag's score is
the largest. Its p-value is the share of training bags, each judged by a fit to the others, that
score as high: a conformal p-value, which holds if new bags come from the same source.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import nnls

from bayesmil.bags import Bags
from bayesmil.data.access import dense, is_large
from bayesmil.data.scaling import Scaling
from bayesmil.data.tasks import Tasks
from bayesmil.data.training import kept_bags
from bayesmil.data.units import fold_units
from bayesmil.data.workers import Workers
from bayesmil.runtime import allowed_threads

_RUNS, _RUN_ROWS, _MOST_FEATURES = 4, 32, 2_048
"""A large bag is known by a few evenly spaced runs of instances, which are cheap to read."""
_RANK, _FOLDS, _GRID = 10, 5, 64
"""Few directions, which few bags can estimate; and scores rounded, so that they name no bag."""
_FAR = 3.0
"""In sds. A rare feature's sd comes from a few training bags, which it flatters beside new ones."""
_FLOOR = 1e-4
"""Of a variance on standardised features, so that a blank bag has a logarithm."""


@dataclass(frozen=True)
class Novelty:
    """`center` and `directions` (rank, features) describe bags' means; `variances` ends with that
    of all other directions. `usual` (2, 2, statistics) gives each statistic's mean and variance as
    a line in ``1 / size``. `scores` are the training bags', sorted and rounded up."""

    center: np.ndarray
    directions: np.ndarray
    variances: np.ndarray
    usual: np.ndarray
    scores: np.ndarray

    @classmethod
    def learn(cls, bags: Bags, scaling: Scaling, tasks: Tasks) -> Self:
        bags = bags[kept_bags(len(bags))]
        means, statistics, line = _summaries(bags, scaling, tasks)
        fold = pd.factorize(fold_units(bags))[0] % _FOLDS
        fold = fold if fold.any() else np.arange(len(bags)) % _FOLDS
        for own in (folds := [fold == k for k in np.unique(fold)]):
            statistics[own, 0] = _distance(means[own], *_principal(means[~own]))

        def usual(some: Any) -> np.ndarray:
            return np.stack([_usual(values, line[some]) for values in statistics[some].T], axis=-1)

        scores = np.concatenate([_scores(statistics[k], line[k], usual(~k)) for k in folds])
        return cls(*_principal(means), usual(np.s_[:]), np.sort(np.ceil(scores * _GRID) / _GRID))

    def p_values(self, bags: Bags, scaling: Scaling, tasks: Tasks) -> np.ndarray:
        means, statistics, line = _summaries(bags, scaling, tasks)
        statistics[:, 0] = _distance(means, self.center, self.directions, self.variances)
        lower = np.searchsorted(self.scores, _scores(statistics, line, self.usual) - 1e-9)
        return 1 - lower / (len(self.scores) + 1)


def _summaries(
    bags: Bags, scaling: Scaling, tasks: Tasks
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each bag's mean; its statistics, but for the first; and ``[1, 1 / instances read]``."""
    used = np.flatnonzero(scaling.varies.any(axis=0))
    used = used[:: len(used) // _MOST_FEATURES + 1] if used.size else np.arange(1)
    center, gain = scaling.center[:, used], scaling.gain[:, used]
    given = used, center, gain
    shares = Workers(bags, allowed_threads() * is_large(bags)).map(
        _moments, *given, per_bag=tasks.index(bags)
    )
    means, (squares, raw, counts) = (
        np.vstack([s[0] for s in shares]),
        np.hstack([s[1] for s in shares]),
    )
    within = (squares - (means**2).mean(axis=1)).clip(min=0) * counts / (counts - 1).clip(min=1)
    spread = np.where(counts > 1, np.log(within + _FLOOR), np.nan)
    statistics = np.column_stack([0 * counts, *np.log(np.add([raw, squares], _FLOOR)), spread])
    return means, statistics, np.column_stack([np.ones(len(bags)), 1 / counts])


def _moments(
    bags: Bags, used: np.ndarray, center: np.ndarray, gain: np.ndarray, task_of_bag: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The means; and each bag's mean square, mean distance from the raw zero, and rows read."""
    means, others = np.empty((len(bags), len(used))), np.empty((3, len(bags)))
    for k, (bag, task) in enumerate(zip(bags._items, task_of_bag, strict=True)):
        z = _sample(bag, used)
        z -= center[task].astype(z.dtype)
        z *= gain[task].astype(z.dtype)
        means[k] = np.dot(np.ones(len(z), z.dtype), z.clip(-_FAR, _FAR, out=z)) / len(z)
        squares = np.vdot(z, z) / z.size
        z += (center[task] * gain[task]).astype(z.dtype)
        others[:, k] = squares, np.abs(z, out=z).mean(), len(z)
    return means, others


def some_rows(bag: Any) -> Any:
    """All the instances of a small bag, or a few runs of a large one's."""
    if (size := bag.shape[0]) <= _RUNS * _RUN_ROWS:
        return bag[:]
    starts = (k * (size - _RUN_ROWS) // (_RUNS - 1) for k in range(_RUNS))
    runs = [bag[start : start + _RUN_ROWS] for start in starts]
    return sparse.vstack(runs, "csr") if sparse.issparse(bag) else np.concatenate(runs)


def _sample(bag: Any, used: np.ndarray) -> np.ndarray:
    """A copy of the `used` columns. Only a bag that is too large to read whole may stay float32."""
    rows = some_rows(bag)
    rows = dense(rows if len(used) == rows.shape[1] else rows[:, used])
    return rows.astype(np.float64) if len(rows) == bag.shape[0] else rows


def _principal(means: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Far fewer directions than bags, so that no bag can be told from them."""
    center, rank = means.mean(axis=0), min(_RANK, means.shape[1], len(means) // 5)
    rows = means - center
    basis = np.random.default_rng(0).standard_normal(
        (means.shape[1], min(2 * rank, means.shape[1]))
    )
    for _ in range(2):
        basis = np.linalg.qr(rows.T @ (rows @ basis))[0]
    lengths, turn = np.linalg.eigh((rows @ basis).T @ (rows @ basis))
    lengths, directions = lengths[::-1][:rank], (basis @ turn[:, ::-1][:, :rank]).T
    rest = (np.vdot(rows, rows) - lengths.sum()) / max(means.shape[1] - rank, 1)
    return center, directions, np.append(lengths, rest).clip(min=0) / len(means) + _FLOOR


def _distance(
    means: np.ndarray, center: np.ndarray, directions: np.ndarray, variances: np.ndarray
) -> np.ndarray:
    """The cube root of a squared Mahalanobis distance, which is nearly Gaussian."""
    along = ((rows := means - center) @ directions.T) ** 2
    rest = (np.vecdot(rows, rows) - along.sum(axis=1)).clip(min=0)
    return np.cbrt(along @ (1 / variances[:-1]) + rest / variances[-1])


def _usual(values: np.ndarray, line: np.ndarray) -> np.ndarray:
    """Extreme values are drawn in first, so that a few odd training bags do not hide new ones."""
    if not (known := ~np.isnan(values)).any():
        return np.array([[0, 0], [np.inf, 0]])
    values, line = values[known].clip(*np.quantile(values[known], [0.03, 0.97])), line[known]
    slope = np.cov(line[:, 1], values, bias=True)[0, 1] / (line[:, 1].var() + _FLOOR)
    mean = np.array([values.mean() - slope * line[:, 1].mean(), slope])
    squares = (values - line @ mean) ** 2
    variance = nnls(line, squares)[0] if line[:, 1].var() > _FLOOR else [squares.mean(), 0]
    return np.array([mean, np.add(variance, [0.2 * squares.mean() + _FLOOR, 0])])


def _scores(statistics: np.ndarray, line: np.ndarray, usual: np.ndarray) -> np.ndarray:
    z = np.nan_to_num((statistics - line @ usual[0]) / np.sqrt(line @ usual[1]))
    return np.maximum(z[:, 0], np.abs(z[:, 1:]).max(axis=1))
