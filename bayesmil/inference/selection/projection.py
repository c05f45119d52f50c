"""Project one task's reference probabilities ``p_i`` onto a few features.

A submodel's parameters are the intercept, the bag-size coefficient and any covariates' effects,
which it has `always`; and then its features' weights. Its focus is the reference's posterior
mean. With its bag logits ``v_i``, they minimise::

    sum_i [softplus(v_i) - p_i v_i] + sum_k precision_k (theta_k - mean_k)^2 / 2

The first sum is the Kullback-Leibler divergence from the reference, but for a constant. The second
is a weak penalty, without which a few features could separate the bags.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from bayesmil.data.blocks import Block
from bayesmil.data.segments import Segments
from bayesmil.models.layout import Named
from bayesmil.models.maths import softplus
from bayesmil.models.parts import Pooling
from bayesmil.models.poolings.noisy_or import NoisyOr

_LEAST_WEIGHT = 1e-3
"""Of a bag in a Newton step, which keeps steps short where every bag is far from one half."""
_MOST_STEPS, _SHORTER, _SETTLED = 25, (1, 0.4, 0.1, 0.02), 0.01
"""A projection ends within a tenth of a posterior sd: `_SETTLED` is that distance, squared."""
_VALUES_AT_ONCE = 500_000
"""Draws are projected a few at a time, so that their instance logits stay in cache."""


@dataclass(frozen=True)
class Exact:
    """The noisy-OR itself. `rows` has shape (parameters, instances), and is focused."""

    segments: Segments
    rows: np.ndarray
    always: int

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        sizes, rows = zip(*((part.segments.sizes, part.rows) for part in parts), strict=True)
        return cls(Segments(np.concatenate(sizes)), np.hstack(rows), parts[0].always)

    @classmethod
    def of(cls, block: Block, features: Sequence[int], pooling: Pooling, p: Named) -> Self:
        always = block.segments.spread(block.by_bag)
        columns = block.columns(np.array(features, dtype=int)).T
        columns = pooling.focused(columns, block.segments, p)
        return cls(block.segments, np.vstack([always, columns]), len(always))

    def first(self, n_features: int) -> Self:
        return replace(self, rows=self.rows[: self.always + n_features])

    def values(self, theta: np.ndarray) -> np.ndarray:
        return NoisyOr().values(theta @ self.rows, self.segments, {})

    def at(self, theta: np.ndarray) -> tuple[np.ndarray, Callable[[], np.ndarray]]:
        """The bags' logits, and what gives their Jacobian, of shape (bags, parameters)."""
        pooled = NoisyOr().pool(theta @ self.rows, self.segments, {})
        return pooled.values, lambda: self.segments.sum(self.rows * pooled.slopes).T


class Projected(NamedTuple):
    cost: float
    theta: np.ndarray
    values: np.ndarray


@dataclass(frozen=True)
class Target:
    """The probabilities, of shape (..., bags), and the penalty on each parameter."""

    proba: np.ndarray
    mean: np.ndarray
    precision: np.ndarray
    always: int

    def positions(self, features: Sequence[int]) -> np.ndarray:
        """Where a submodel's parameters lie among those of the model with all features."""
        return np.concatenate([np.arange(self.always), self.always + np.array(features, dtype=int)])

    def on(self, features: Sequence[int]) -> Self:
        """The same for a submodel."""
        own = self.positions(features)
        return replace(self, mean=self.mean[own], precision=self.precision[own])

    def cost(self, values: np.ndarray, theta: np.ndarray) -> np.ndarray:
        divergence = (softplus(values) - self.proba * values).sum(axis=-1)
        return divergence + (theta - self.mean) ** 2 @ self.precision / 2

    def curvature(self, values: np.ndarray, jacobian: np.ndarray) -> np.ndarray:
        return (jacobian.T * bag_weights(values)) @ jacobian + np.diag(self.precision)

    def project(self, surface: Exact, start: np.ndarray) -> Projected:
        """By Gauss-Newton steps."""
        values, slopes = surface.at(start)
        best = Projected(float(self.cost(values, start)), start, values)
        for _ in range(_MOST_STEPS):
            jacobian = slopes()
            gradient = (expit(best.values) - self.proba) @ jacobian
            gradient += self.precision * (best.theta - self.mean)
            step = np.linalg.solve(self.curvature(best.values, jacobian), gradient)
            if gradient @ step < _SETTLED:
                break
            for length in _SHORTER:
                values, slopes = surface.at(theta := best.theta - length * step)
                if (cost := float(self.cost(values, theta))) < best.cost:
                    best = Projected(cost, theta, values)
                    break
            else:
                break
        return best


def bag_weights(values: np.ndarray) -> np.ndarray:
    proba = expit(values)
    return proba * (1 - proba) + _LEAST_WEIGHT


def project_draws(
    target: Target, surface: Exact, center: Projected, on_step: Callable[[int], object]
) -> tuple[np.ndarray, np.ndarray]:
    """Each row of ``target.proba`` projected by itself: the parameters, and the bags' logits.

    `center` is the projection of their mean.
    """
    inverse = np.linalg.inv(target.curvature(center.values, surface.at(center.theta)[1]()))
    single = replace(surface, rows=surface.rows.astype(np.float32))
    count, parts = max(_VALUES_AT_ONCE // surface.rows.shape[1], 8), []
    for first in range(0, len(target.proba), count):
        some = replace(target, proba=target.proba[first : first + count])
        parts.append(_quasi_newton(some, single, center.theta, inverse))
        on_step(len(some.proba))
    theta, values = map(np.concatenate, zip(*parts, strict=True))
    return theta, values


def _quasi_newton(
    target: Target, surface: Exact, start: np.ndarray, inverse: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """BFGS on many draws at once. Each step of all of them takes just two matrix products."""

    def at(theta: np.ndarray, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        own = replace(target, proba=target.proba[draws])
        pooled = NoisyOr().pool(theta.astype(np.float32) @ surface.rows, surface.segments, {})
        by_bag = (expit(pooled.values) - own.proba).astype(np.float32)
        gradient = (pooled.slopes * surface.segments.spread(by_bag)) @ surface.rows.T
        gradient = gradient + own.precision * (theta - own.mean)
        return own.cost(pooled.values, theta), gradient, pooled.values

    active = np.arange(len(target.proba))
    theta, inverses = np.tile(start, (len(active), 1)), np.tile(inverse, (len(active), 1, 1))
    (cost, gradient, values), length = at(theta, active), np.ones(len(active))
    for _ in range(2 * _MOST_STEPS):
        step = -np.matvec(inverses[active], gradient[active]) * length[active, None]
        unsettled = -np.vecdot(step, gradient[active]) > _SETTLED
        if not (active := active[unsettled]).size:
            break
        step = step[unsettled]
        new = at(theta[active] + step, active)
        inverses[active] = _updated(inverses[active], step, new[1] - gradient[active])
        better = new[0] < cost[active]
        length[active] = np.where(better, 1, length[active] / 2)
        moved = active[better]
        theta[moved] += step[better]
        cost[moved], gradient[moved], values[moved] = (each[better] for each in new)
    return theta, values


def _updated(inverse: np.ndarray, step: np.ndarray, change: np.ndarray) -> np.ndarray:
    """BFGS's update of each inverse Hessian, skipped where the cost curves downwards."""
    curving = np.vecdot(step, change)
    scaled = step / np.where(curving > 1e-12, curving, np.inf)[:, None]
    keep = np.eye(step.shape[1]) - scaled[:, :, None] * change[:, None]
    return keep @ inverse @ keep.mT + scaled[:, :, None] * step[:, None]
