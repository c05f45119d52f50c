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
from bayesmil.data.subset import weighted_subset
from bayesmil.data.training import Training
from bayesmil.inference.evidence import ROUGH
from bayesmil.inference.gaussian import Curvature, left_out_logits
from bayesmil.inference.hamiltonian import coarse
from bayesmil.inference.network.objective import Mode, Objective, pass_cost
from bayesmil.inference.starts import best_mode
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
        prior, whole = model.prior, data.sources[0].whole
        powers = dict.fromkeys((prior.r, *_POWERS) if prior.learn_r else (prior.r,))
        noise = rng.standard_normal(prior.size) * prior.is_weight
        starts = [prior.start(r, scales) + noise for r in powers for scales in _SCALES]
        objective = Objective(model, whole, data.y, model.likelihood.powers(data.y, data.weights))
        line, most = _linear_weights(model, data, self.on_step), _most_of_a_bag(prior, data)
        starts.append(prior.start(max(powers), _NEARLY_LINEAR, line))
        if most:
            objective = self._cut(objective, data, starts[-1:], most, rng)
        modes = [self._mode(objective, start, 0 * start, _ROUGH_TOL) for start in starts]
        scores = np.array([_left_out_score(objective, mode) for mode in modes])
        shares = softmax(scores / _SCORE_ERROR).cumsum()
        chosen = np.searchsorted(shares, (np.arange(count) + 0.5) / count)

        points, centers = [modes[k] for k in chosen], rng.standard_normal((count, prior.size))
        for last in (False, True) if most else (True,):
            if most and last:
                objective = self._cut(objective, data, [point.u for point in points], most, rng)
            tol = self.tol if last else _ROUGH_TOL
            pairs = zip(points, centers, strict=True)
            points = [self._mode(objective, point.u, center, tol) for point, center in pairs]
        return Found(objective, points, modes[scores.argmax()])

    def _mode(
        self, objective: Objective, start: np.ndarray, center: np.ndarray, tol: float
    ) -> Mode:
        self.on_step()
        return objective.mode(start, center, self.max_iter, max(tol, self.tol))

    def _cut(
        self,
        objective: Objective,
        data: Training,
        u: list[np.ndarray],
        most: int,
        rng: np.random.Generator,
    ) -> Objective:
        """Keep the instances that score highest at any of `u` or lie furthest out, and a sample."""
        model, whole = objective.model, data.sources[0].whole
        logits = model.function.instance_logits(whole, model.prior.theta(np.array(u)))
        scores = np.vstack([logits, np.vecdot(whole.rows, whole.rows)])
        return replace(objective, block=weighted_subset(whole, scores, most, rng))


def _most_of_a_bag(prior: Anchored, data: Training) -> int:
    """How many instances of a bag thousands of passes can afford. Zero if they can afford all."""
    sizes, each = data.bags.sizes, pass_cost(prior, 1) - pass_cost(prior, 0)
    affordable = _AFFORDABLE // each
    most = max(affordable // len(sizes), _LEAST_OF_A_BAG)
    return most if sizes.sum() > max(affordable, np.minimum(sizes, most).sum()) else 0


def _left_out_score(objective: Objective, mode: Mode) -> float:
    """The log score of the training bags, each after a Newton step that takes it out.

    Laplace's evidence would favour a flat network: it counts one of a good network's many copies.
    """
    model, y = objective.model, objective.y
    values, jacobian = objective.linearised(mode.u)
    weight = objective.powers * model.likelihood.weight(values, y)
    score = objective.powers * model.likelihood.score(values, y)
    root = Curvature(jacobian * np.sqrt(weight)[:, None])
    variance = np.vecdot(jacobian, root.covariance(1.0 * model.prior.is_weight).times(jacobian))
    mean, variance = left_out_logits(values, variance, score, weight)
    return (
        model.likelihood.log_density(mean / np.sqrt(1 + np.pi / 8 * variance), y) @ objective.powers
    )


def _linear_weights(
    network: Model[Anchored], data: Training, on_step: Callable[[], object]
) -> np.ndarray:
    """The weights and the intercept of linear MIRVM, on the network's standardised features."""
    bags = Bags(data.bags._items)
    bags._weights = data.bags._weights
    predictor, linear = Linear.learn(bags, data.y, data.tasks)
    pooling, scaling = NoisyOr(), predictor.scaling
    layout = BagFunction(predictor, pooling).layout
    others = linear_terms(pooling.neutral(scaling.log_size), SIZE_MEAN)
    model = Model(
        predictor, pooling, Bernoulli(), Hierarchical.initial(layout, scaling.varies, others)
    )
    p = layout.split(best_mode(model, linear, on_step=on_step, **ROUGH).point.theta[0])
    return coarse(np.append(p["w"] * ratio(scaling.gain, network.predictor.scaling.gain), p["b"]))
