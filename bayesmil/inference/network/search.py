"""Find where the posterior lies, and some points that are typical of it.

Modes are sought with r and the focus held at several values, and compared by their left-out score.
Rare witnesses, in large bags or by rare features, show from none of those. So the search also
starts from the linear noisy-OR model, whose own search finds them.

A mode is not typical: hundreds of weights that the labels do not reach sit at their prior's mean.
So each point is the mode under a draw of the prior as the prior's centre (randomised maximum a
posteriori; Bardsley et al. 2014).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from bayesmil.bags import Bags
from bayesmil.data.blocks import Block, Copied
from bayesmil.data.subset import by_rank, starts_for
from bayesmil.data.training import Training
from bayesmil.inference.gaussian import Curvature, left_out_logits
from bayesmil.inference.network.objective import Mode, Objective, instance_cost
from bayesmil.inference.network.placing import along_basis
from bayesmil.models.model import BagFunction, Model
from bayesmil.models.poolings.focused import FOCUS
from bayesmil.models.priors.anchored import Anchored

_POOLINGS = (None, -1.5), (None, 2.0), (6.0, 0.0), (40.0, 2.0)
"""Pairs of r and the focus's logit. None is the user's own r, which by default is the mean's."""
_ROUGH_TOL = 1e-3
"""For modes that are only ranked, or only start a sampler."""
_SCORE_ERROR = 3.0
"""A difference in left-out log score is unsure by about this much, which softens the choice."""
_SCALES, _NEARLY_LINEAR = (1.0, 1.5), (0.85, 2.0)
"""Of the two layers: a rather sharp network, and one that can follow a line."""
_AFFORDABLE, _LEAST_OF_A_BAG = 40_000_000, 32
"""The `pass_cost` of which thousands take about a minute; the fewest instances that show a bag."""
RANKING_BAGS = 400
"""The starts are compared on at most this many, since the left-out score is cubic in them."""


class Found(NamedTuple):
    """The typical `points`, and what they were fitted to."""

    objective: Objective
    points: list[Mode]


@dataclass(frozen=True)
class Search:
    max_iter: int
    tol: float
    on_step: Callable[[], object]

    def run(
        self, model: Model[Anchored], data: Training, count: int, rng: np.random.Generator
    ) -> Found:
        """`count` points. The model's prior must have been placed."""
        prior = model.prior
        most = most_of_a_bag(prior.count, prior.basis.shape[1], data.bags)
        noise = np.random.default_rng(0).standard_normal(prior.size) * prior.is_weight
        poolings = dict.fromkeys(
            (r if prior.learn_r and r else prior.r, focus * (FOCUS in prior.others))
            for r, focus in _POOLINGS
        )
        starts = [prior.start(*pooling, _SCALES) + noise for pooling in poolings]
        starts.append(prior.start(*[*poolings][-1], _NEARLY_LINEAR, linear=True))
        labels = replace(data.labels[0], weights=model.likelihood.powers(data.y, data.weights))
        block = _cut(model, data, starts[-1:], most, 0)
        objective = Objective(along_basis(model, prior.basis), block, labels)
        ranking = objective.on(_for_ranking(data.y))
        modes = [self._mode(ranking, start, 0 * start, _ROUGH_TOL) for start in starts]
        scores = np.array([_left_out_score(ranking, mode) for mode in modes])
        shares = softmax(scores / _SCORE_ERROR).cumsum()
        points = [modes[k] for k in np.searchsorted(shares, (np.arange(count) + 0.5) / count)]
        if most:
            objective = replace(objective, block=_cut(model, data, [p.u for p in points], most, 1))
        pairs = zip(points, rng.standard_normal((count, prior.size)), strict=True)
        points = [self._mode(objective, point.u, center, self.tol) for point, center in pairs]
        return Found(objective, points)

    def _mode(
        self, objective: Objective, start: np.ndarray, center: np.ndarray, tol: float
    ) -> Mode:
        self.on_step()
        return objective.mode(start, center, self.max_iter, max(tol, self.tol))


def most_of_a_bag(count: int, n_columns: int, bags: Bags) -> int:
    """How many instances of a bag thousands of passes can afford. Zero if they can afford all."""
    sizes, affordable = bags.sizes, _AFFORDABLE // instance_cost(count, n_columns)
    most = max(affordable // len(sizes), _LEAST_OF_A_BAG)
    return most if sizes.sum() > max(affordable, np.minimum(sizes, most).sum()) else 0


def _for_ranking(y: np.ndarray) -> np.ndarray:
    """A random sample of the bags, in which a rare class has a tenth of the places, if it can."""
    order = np.random.default_rng(0).permutation(len(y))
    assured = np.concatenate([order[y[order] == k][: RANKING_BAGS // 10] for k in (0, 1)])
    return np.concatenate([assured, order[~np.isin(order, assured)]])[:RANKING_BAGS]


def _cut(
    model: Model[Anchored], data: Training, u: list[np.ndarray], most: int, turn: int
) -> Copied:
    """One pass, for the instances along the prior's directions. If only `most` of a bag are
    affordable, they are those that score highest at any of `u`, and a sample."""
    basis = model.prior.basis.astype(np.float32)
    given = model.function, model.prior.on_features(model.prior.theta(np.array(u))), basis, most
    parts = data.sources[0].map(_along, *given, per_bag=starts_for(len(data.y), turn))
    block = Copied.joined(parts)
    return replace(block, rows=np.asfortranarray(block.rows))


def _along(
    block: Block,
    function: BagFunction,
    draws: np.ndarray,
    basis: np.ndarray,
    most: int,
    starts: np.ndarray,
) -> Copied:
    if most:
        block = by_rank(block, function.instance_logits(block, draws), most, starts)
    return Copied(block.segments, block.log_size, block.design, block.times(basis.T).T)


def _left_out_score(objective: Objective, mode: Mode) -> float:
    """The log score of the training bags, each after a Newton step that takes it out.

    Laplace's evidence would favour a flat network: it counts one of a good network's many copies.
    """
    model, y, powers = objective.model, objective.labels.y, objective.labels.weights
    likelihood = model.likelihood.plain
    values, jacobian = objective.linearised(mode.u)
    weight = powers * likelihood.weight(values, y)
    score = powers * likelihood.score(values, y)
    root = Curvature(jacobian * np.sqrt(weight)[:, None])
    variance = np.vecdot(jacobian, root.covariance(1.0 * model.prior.is_weight).times(jacobian))
    mean, variance = left_out_logits(values, variance, score, weight)
    return likelihood.log_density(mean / np.sqrt(1 + np.pi / 8 * variance), y) @ powers
