"""Find where the posterior lies, and some points that are typical of it.

Modes are sought with r held at several values from the mean to the maximum, and compared by their
left-out score. Rare witnesses, in large bags or by rare features, show from none of those. So the
search also starts from the linear noisy-OR model, whose own search finds them.

A mode is not typical: thousands of weights that the labels do not reach sit at their prior's mean.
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
from bayesmil.inference.sampling.hamiltonian import coarse
from bayesmil.inference.screening import Screen
from bayesmil.models.likelihoods.bernoulli import Bernoulli
from bayesmil.models.model import BagFunction, Model
from bayesmil.models.poolings.noisy_or import NoisyOr
from bayesmil.models.predictors.linear import Linear
from bayesmil.models.priors.anchored import Anchored
from bayesmil.models.priors.hierarchical import Hierarchical
from bayesmil.models.priors.shrinkage import SIZE_MEAN, linear_terms, ratio

_POWERS = (6.0, 40.0)
"""Beside the user's own r, which by default is the mean's."""
_ROUGH_TOL = 1e-3
"""For modes that are only ranked, or only start a sampler."""
_SCORE_ERROR = 3.0
"""A difference in left-out log score is unsure by about this much, which softens the choice."""
_SCALES, _NEARLY_LINEAR = ((1.0, 1.0), (2.0, 1.5)), (0.25, 2.0)
"""Of the two layers: the usual and a sharper network, and one that can follow a line."""
_AFFORDABLE, _LEAST_OF_A_BAG = 40_000_000, 32
"""The `pass_cost` of which thousands take about a minute; the fewest instances that show a bag."""
RANKING_BAGS = 400
"""The starts are compared on at most this many, since the left-out score is cubic in them."""


class Found(NamedTuple):
    """The typical `points`, the mode of best left-out score, and what they were fitted to."""

    objective: Objective
    points: list[Mode]
    best: Mode


@dataclass(frozen=True)
class Search:
    max_iter: int
    tol: float
    on_step: Callable[[], object]

    def run(
        self, model: Model[Anchored], data: Training, count: int, rng: np.random.Generator
    ) -> Found:
        """`count` points. The model's prior must have been placed."""
        prior, most = model.prior, most_of_a_bag(model.prior.count, data.bags)
        screen, gain = _screen(data, self.on_step)
        if most:
            model = replace(
                model, prior=(prior := replace(prior, emphasis=coarse(screen.emphasis)))
            )
        powers = dict.fromkeys((prior.r, *_POWERS) if prior.learn_r else (prior.r,))
        noise = rng.standard_normal(prior.size) * prior.is_weight
        starts = [prior.start(r, scales) + noise for r in powers for scales in _SCALES]
        weights = screen.weights * ratio(gain, model.predictor.scaling.gain[0])
        line = coarse(np.append(weights, screen.intercept))
        starts.append(prior.start(max(powers), _NEARLY_LINEAR, line))
        block = _cut(model, data, starts[-1:], most, 0) if most else data.sources[0].whole
        labels = replace(data.labels[0], weights=model.likelihood.powers(data.y, data.weights))
        objective = Objective(model, block, labels)
        ranking = objective.on(_for_ranking(data.y))
        modes = [self._mode(ranking, start, 0 * start, _ROUGH_TOL) for start in starts]
        scores = np.array([_left_out_score(ranking, mode) for mode in modes])
        shares = softmax(scores / _SCORE_ERROR).cumsum()
        chosen = np.searchsorted(shares, (np.arange(count) + 0.5) / count)

        points, centers = [modes[k] for k in chosen], rng.standard_normal((count, prior.size))
        for last in (False, True) if most else (True,):
            if most and last:
                objective = replace(
                    objective, block=_cut(model, data, [p.u for p in points], most, 1)
                )
            tol = self.tol if last else _ROUGH_TOL
            pairs, fitted = zip(points, centers, strict=True), objective if last else ranking
            points = [self._mode(fitted, point.u, center, tol) for point, center in pairs]
        return Found(objective, points, modes[scores.argmax()])

    def _mode(
        self, objective: Objective, start: np.ndarray, center: np.ndarray, tol: float
    ) -> Mode:
        self.on_step()
        return objective.mode(start, center, self.max_iter, max(tol, self.tol))


def most_of_a_bag(count: int, bags: Bags) -> int:
    """How many instances of a bag thousands of passes can afford. Zero if they can afford all."""
    sizes, affordable = bags.sizes, _AFFORDABLE // instance_cost(count, bags.n_features)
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
    """One pass, which keeps the instances that score highest at any of `u`, and a sample."""
    given = model.function, model.prior.theta(np.array(u)), most
    parts = data.sources[0].map(_subset, *given, per_bag=starts_for(len(data.y), turn))
    return Copied.joined(parts)


def _subset(
    block: Block, function: BagFunction, draws: np.ndarray, most: int, starts: np.ndarray
) -> Copied:
    return by_rank(block, function.instance_logits(block, draws), most, starts)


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


def _screen(data: Training, on_step: Callable[[], object]) -> tuple[Screen, np.ndarray]:
    """By linear MIRVM without covariates; and the gain of the features that it read."""
    assert data.shards is not None
    predictor, pooling = Linear(scaling := replace(data.shards.scaling, coding=None)), NoisyOr()
    others = linear_terms(pooling.neutral(scaling.log_size), SIZE_MEAN)
    prior = Hierarchical.initial(BagFunction(predictor, pooling).layout, scaling.varies, others)
    model = Model(predictor, pooling, Bernoulli(), prior)
    return Screen.of(model, Training.of(data.shards, predictor, data.y), on_step), scaling.gain[0]
