"""Average the posteriors of several models."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_expit, logit

from bayesmil.bags import Bags
from bayesmil.data.scaling import Scaling
from bayesmil.data.tasks import Tasks
from bayesmil.inference.posteriors.draws import Level, Posterior
from bayesmil.models.maths import LEAST_PROBA

_SHARPENING_SD = 0.2
"""Of the prior on its logarithm, which is centred on no change."""
_NEAR = 0.01
"""In logits: how near the draws' mean probability comes to its target."""


def stacking_weights(left_out: np.ndarray, counts: np.ndarray, pseudo_bags: float) -> np.ndarray:
    """The mixture weights under which bags left out of the fits are most probable.

    `left_out` has shape (members, bags): the probability of each bag's true label, which stands for
    `counts` bags. A Dirichlet prior credits each member with `pseudo_bags` bags, so few bags give
    nearly equal weights. The problem is concave, and EM solves it.
    """
    weights = np.full(len(left_out), 1 / len(left_out))
    for _ in range(500):
        shares = weights[:, None] * left_out.clip(min=LEAST_PROBA)
        credit = (shares / shares.sum(axis=0)) @ counts + pseudo_bags
        weights = credit / credit.sum()
    return weights


def learn_sharpening(left_out: np.ndarray, counts: np.ndarray) -> float:
    """The most probable factor on the logits of `left_out`, the average's for each true label."""
    logits = logit(left_out.clip(LEAST_PROBA, 1 - LEAST_PROBA))

    def cost(log_factor: float) -> float:
        return (log_factor / _SHARPENING_SD) ** 2 / 2 - log_expit(
            np.exp(log_factor) * logits
        ) @ counts

    return float(np.exp(minimize_scalar(cost, bounds=(-2, 2)).x))


@dataclass(frozen=True)
class Average:
    """A mixture: each member supplies a share of the draws, so intervals span their disagreement.

    An average of calibrated models that disagree is under-confident (Ranjan and Gneiting 2010), so
    the mean probabilities have their logits multiplied by `sharpening`, and the draws follow.
    """

    members: list[Posterior]
    weights: np.ndarray
    sharpening: float
    instance_weights: np.ndarray | None = None
    """For instances, and so for bags of one. Format 1 lacks them, and sharpens only bags."""
    draws: int | None = None
    """By default as many as a member has."""
    chains: int | None = None
    """The draws are shuffled, and dealt into this many. Formats 1 and 2 have them by member."""

    @property
    def shape(self) -> tuple[int, int]:
        chains = self.chains or 1
        return chains, (self.draws or self.members[0].shape[1]) // chains

    @property
    def inputs(self) -> tuple[Scaling, Tasks]:
        return self.members[0].inputs

    def logits(self, bags: Bags, level: Level) -> np.ndarray:
        if level == "instance" and self.instance_weights is None:
            return self._mixed(self.weights, bags, level)[0]
        return self._by_size(lambda *given: shifted(*self._mixed(*given)), bags, level)

    def proba(self, bags: Bags, level: Level, logits: np.ndarray | None = None) -> np.ndarray:
        if level == "instance" and self.instance_weights is None:
            return self._mean(self.weights, bags, level)
        return expit(self._by_size(lambda *given: self._sharp(self._mean(*given)), bags, level))

    def _by_size(self, predict: Callable[..., np.ndarray], bags: Bags, level: Level) -> np.ndarray:
        single = np.ones(len(bags), bool) if level == "instance" else bags.sizes == 1
        if self.instance_weights is None or not single.any():
            return predict(self.weights, bags, level)
        if single.all():
            return predict(self.instance_weights, bags, level)
        values = predict(self.weights, bags, level)
        values[..., single] = predict(self.instance_weights, bags[single], level)
        return values

    def _mixed(self, weights: np.ndarray, bags: Bags, level: Level) -> tuple[np.ndarray, ...]:
        """The members' draws, and the logit of the probability that they are to average."""
        total = self.shape[0] * self.shape[1]
        counts = np.diff(np.round(np.cumsum(weights) * total), prepend=0).astype(int)
        draws, mean = [], np.zeros(())
        for member, weight, count in zip(self.members, weights, counts, strict=True):
            if weight:
                logits = member.logits(bags, level)
                draws.append(logits[np.linspace(0, len(logits) - 1, count).astype(int)])
                mean = mean + weight * member.proba(bags, level, logits)
        order = np.random.default_rng(0).permutation(total) if self.chains else slice(None)
        return np.concatenate(draws)[order], self._sharp(mean)

    def _mean(self, weights: np.ndarray, bags: Bags, level: Level) -> np.ndarray:
        pairs = zip(weights, self.members, strict=True)
        return np.sum([w * member.proba(bags, level) for w, member in pairs if w], axis=0)

    def _sharp(self, proba: np.ndarray) -> np.ndarray:
        return self.sharpening * logit(proba.clip(LEAST_PROBA, 1 - LEAST_PROBA))


@dataclass(frozen=True)
class Recorded:
    """A member's `draws` (draw, bag) for its training bags, whose ids are their positions."""

    draws: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return 1, len(self.draws)

    def logits(self, bags: Bags, level: Level) -> np.ndarray:
        return self.draws[:, bags.ids]

    def proba(self, bags: Bags, level: Level, logits: np.ndarray | None = None) -> np.ndarray:
        return expit(self.logits(bags, level)).mean(axis=0)


def shifted(draws: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Shift each column of logits until its mean probability is ``sigmoid(target)``."""
    # Work below one half, where probabilities keep their precision.
    side, goal = np.where(target > 0, -1, 1), -np.abs(target)
    draws = side * (draws - draws.mean(axis=0))
    spread = draws.std(axis=0)
    draws += goal * np.sqrt(1 + np.pi / 8 * spread**2)
    for _ in range(4):
        proba = expit(draws)
        mean = proba.mean(axis=0).clip(1e-300, 1 - 1e-15)
        slope = (proba * (1 - proba)).mean(axis=0) / (mean * (1 - mean))
        draws += (goal - logit(mean)) / np.maximum(slope, 1 / (1 + spread))
    # A noisy-OR's logits can be so skewed that Newton's steps overshoot.
    off = np.abs(logit(expit(draws).mean(axis=0).clip(min=1e-300)) - goal) > _NEAR
    if off.any():
        draws[:, off] = _bisected(draws[:, off], goal[off])
    return side * draws


def _bisected(draws: np.ndarray, goal: np.ndarray) -> np.ndarray:
    low, high = goal - draws.max(axis=0), goal - draws.min(axis=0)
    for _ in range(int(np.log2(1 + (high - low).max() / _NEAR)) + 4):
        above = expit(draws + (middle := (low + high) / 2)).mean(axis=0) > expit(goal)
        low, high = np.where(above, low, middle), np.where(above, middle, high)
    return draws + (low + high) / 2
