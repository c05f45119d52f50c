"""Linear instance classifiers: each minimises |w|^2 / 2 + C loss(Z w + b) by L-BFGS.

The SVMs all use the squared hinge of the SCC-MIL paper's equation 14, averaged within each class.
Andrews, Tsochantaridis and Hofmann (2002) state MI-SVM and mi-SVM with the plain hinge.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit
from sklearn.model_selection import StratifiedKFold

from bayesmil.data.segments import Segments
from benchmarks.baselines.base import InstanceBaseline

type Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]
"""From instance scores to a loss and its gradient."""

_ROUNDS = 10


def solve(Z: np.ndarray, loss: Loss, C: float, start: np.ndarray | None = None) -> np.ndarray:
    """Return the weights, followed by the unpenalised intercept."""

    def objective(theta: np.ndarray) -> tuple[float, np.ndarray]:
        w = theta[:-1]
        value, slope = loss(_scores(Z, theta))
        gradient = np.append(w / C + slope.astype(Z.dtype) @ Z, slope.sum())
        return w @ w / (2 * C) + value, gradient

    start = np.zeros(Z.shape[1] + 1) if start is None else start
    options = {"maxiter": 50, "maxfun": 75, "ftol": 1e-4}
    return minimize(objective, start, jac=True, method="L-BFGS-B", options=options).x


def squared_hinge(scores: np.ndarray, y: np.ndarray) -> tuple[float, np.ndarray]:
    sign, share = 2 * y - 1, 1 / np.bincount(y)[y]
    slack = np.maximum(0, 1 - sign * scores)
    return share @ slack**2, -2 * share * sign * slack


def _scores(Z: np.ndarray, theta: np.ndarray) -> np.ndarray:
    return (Z @ theta[:-1].astype(Z.dtype)).astype(float) + theta[-1]


def _top(scores: np.ndarray, bags: Segments) -> np.ndarray:
    """The position of each bag's highest score."""
    is_top = scores == bags.spread(bags.max(scores))
    return bags.max(np.where(is_top, np.arange(len(scores)), -1))


class _Linear(InstanceBaseline):
    gives_probabilities = False
    theta_: np.ndarray

    def _instance_scores(self, Z: np.ndarray) -> np.ndarray:
        return _scores(Z, self.theta_)

    def _bag_scores(self, Z: np.ndarray, bags: Segments) -> np.ndarray:
        return bags.max(self._instance_scores(Z))


class _Tuned(_Linear):
    """Minimises a loss on bags, with C chosen by that loss on three inner folds."""

    grid: tuple[float, ...]

    def loss(self, scores: np.ndarray, bags: Segments, y: np.ndarray) -> tuple[float, np.ndarray]:
        raise NotImplementedError

    def _start(self, Z: np.ndarray, bags: Segments, y: np.ndarray) -> np.ndarray | None:
        return None

    def _path(
        self, Z: np.ndarray, bags: Segments, y: np.ndarray, grid: tuple[float, ...]
    ) -> list[np.ndarray]:
        theta, path = self._start(Z, bags, y), []
        for C in grid:
            path.append(theta := solve(Z, partial(self.loss, bags=bags, y=y), C, theta))
        return path

    def _fit(self, Z: np.ndarray, bags: Segments, y: np.ndarray) -> None:
        losses = []
        for train, _ in StratifiedKFold(3, shuffle=True, random_state=0).split(y, y):
            kept = np.isin(np.arange(len(y)), train)
            path = self._path(Z[bags.spread(kept)], Segments(bags.sizes[kept]), y[kept], self.grid)
            rest, left = Z[bags.spread(~kept)], Segments(bags.sizes[~kept])
            losses.append([self.loss(_scores(rest, theta), left, y[~kept])[0] for theta in path])
        best = int(np.argmin(np.mean(losses, axis=0)))
        self.theta_ = self._path(Z, bags, y, self.grid[: best + 1])[-1]


class MILR(_Tuned):
    """MI logistic regression (Settles, Craven and Ray, 2008), with softmax pooling.

    P(bag) = sum_j p_j exp(a p_j) / sum_j exp(a p_j), with a = 2.5. It minimises the log loss with
    a ridge penalty, where the original minimises squared error.
    """

    gives_probabilities = True
    grid = (1, 10, 100)

    def loss(self, scores: np.ndarray, bags: Segments, y: np.ndarray) -> tuple[float, np.ndarray]:
        P, slope = self._pool(scores, bags)
        true = np.where(y, P, 1 - P)
        return -np.log(true).mean(), bags.spread((1 - 2 * y) / true / len(y)) * slope

    def _bag_scores(self, Z: np.ndarray, bags: Segments) -> np.ndarray:
        return logit(self._pool(self._instance_scores(Z), bags)[0])

    @staticmethod
    def _pool(scores: np.ndarray, bags: Segments, a: float = 2.5) -> tuple[np.ndarray, np.ndarray]:
        p = expit(scores)
        share = np.exp(a * p)
        share /= bags.spread(bags.sum(share))
        P = bags.sum(share * p).clip(1e-9, 1 - 1e-9)
        return P, share * (1 + a * (p - bags.spread(P))) * p * (1 - p)


class LatentSVM(_Tuned):
    """L-MIL-SVM: the SCC-MIL paper's equation 14, with an intercept.

    As there, it starts from an SVM on instances that inherit their bags' labels.
    """

    grid = (0.1, 1, 10)

    def loss(self, scores: np.ndarray, bags: Segments, y: np.ndarray) -> tuple[float, np.ndarray]:
        top, slope = _top(scores, bags), np.zeros(len(scores))
        value, slope[top] = squared_hinge(scores[top], y)
        return value, slope

    def _start(self, Z: np.ndarray, bags: Segments, y: np.ndarray) -> np.ndarray:
        return solve(Z, partial(squared_hinge, y=bags.spread(y)), self.grid[0])


class MISVM(_Linear):
    """MI-SVM: every negative instance against one witness from each positive bag.

    The witness starts as the bag's mean, and is then its top instance under the last fit.
    """

    def __init__(self, *, C: float = 1) -> None:
        self.C = C

    def _fit(self, Z: np.ndarray, bags: Segments, y: np.ndarray) -> None:
        means = np.array([bag.mean(axis=0) for bag in bags.split(Z)])
        rows = np.concatenate([means[y == 1], Z[bags.spread(y == 0)]])
        loss = partial(squared_hinge, y=(np.arange(len(rows)) < y.sum()).astype(int))
        self.theta_ = solve(rows, loss, self.C)
        for _ in range(_ROUNDS):
            witnesses = Z[_top(self._instance_scores(Z), bags)[y == 1]]
            if np.array_equal(witnesses, rows[: y.sum()]):
                break
            rows[: y.sum()] = witnesses
            self.theta_ = solve(rows, loss, self.C, self.theta_)


class InstanceSVM(_Linear):
    """mi-SVM: refit while relabelling the instances of positive bags, keeping one positive."""

    def __init__(self, *, C: float = 1) -> None:
        self.C = C

    def _fit(self, Z: np.ndarray, bags: Segments, y: np.ndarray) -> None:
        labels = inherited = bags.spread(y)
        self.theta_ = np.zeros(Z.shape[1] + 1)
        for _ in range(_ROUNDS):
            self.theta_ = solve(Z, partial(squared_hinge, y=labels), self.C, self.theta_)
            scores = self._instance_scores(Z)
            positive = scores > 0
            positive[_top(scores, bags)] = True
            if np.array_equal(labels, labels := inherited * positive):
                break
