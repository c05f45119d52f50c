"""The tuned path: noisy-OR's per-bag sums straight from the user's arrays, a block at a time.

Nothing is standardised in memory. The weights go to the user's units instead, and the sums come
back. Each block is read twice in a row, for its logits and then for its part of the Jacobian, so
the second read finds it in cache. Products run in the data's own precision over at most one block,
and all that adds blocks up is float64.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from bayesmil.bags import Bags
from bayesmil.bags.blocks import Block, blocks
from bayesmil.bags.shards import Shards
from bayesmil.models.noisy_or import LEAST_SUM, fisher_weights, pool, softplus
from bayesmil.models.scaling import Scaling

_SAFE_EXPONENT = 80
_FAR_FROM_ZERO = 30
"""Beyond this many standard deviations, a feature's mean would swamp its products."""


@dataclass(frozen=True)
class StreamedDesign:
    """`BagSums` for data that are large, on disk or on a cluster."""

    shards: Shards
    scaling: Scaling

    def linearise(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logits, jacobians = zip(*self.shards.map(linearise, self.scaling, theta), strict=True)
        return np.concatenate(logits), np.concatenate(jacobians)

    def instance_curvature(
        self, theta: np.ndarray, weights: np.ndarray, free: np.ndarray
    ) -> np.ndarray:
        parts = self.shards.map(_instance_curvature, self.scaling, theta, free, per_bag=weights)
        return np.sum(parts, axis=0)


def linearise(
    bags: Bags, scaling: Scaling, theta: np.ndarray, *, in_float64: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """The bag logits and their Jacobian, as from ``Design(bags, scaling).linearise(theta)``."""
    sums, jacobian = np.zeros(len(bags)), np.zeros((len(bags), len(theta)))
    for block, center, z in _logits(bags, scaling, theta, in_float64):
        terms, slopes = _softplus_and_sigmoid(z, block.dtype)
        sums[block.bags] += block.segments.sum(terms)
        # Shares of a bag's total do not underflow in float32, however small that total is.
        mass = block.segments.sum(slopes).clip(min=LEAST_SUM)
        means = block.weighted_rows(slopes / block.segments.spread(mass) + 1e-25)
        jacobian[block.bags, :-2] += (means - center) * mass[:, None]
        jacobian[block.bags, -2] += mass
    logits, proba = pool(sums)
    jacobian[:, :-2] *= scaling.gain
    jacobian[:, -1] = jacobian[:, -2] * (np.log(bags.sizes) - scaling.log_size)
    jacobian /= proba[:, None]
    return logits, jacobian


def _softplus_and_sigmoid(z: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """Both from one exponential, in the data's precision where that cannot overflow."""
    if np.abs(z).max() > _SAFE_EXPONENT:
        return softplus(z), expit(z)
    odds = np.exp(z.astype(dtype))
    return np.log1p(odds).astype(np.float64), (odds / (1 + odds)).astype(np.float64)


def _instance_curvature(
    bags: Bags, scaling: Scaling, theta: np.ndarray, free: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    total, features = np.zeros((len(free), len(free))), free[free < bags.n_features]
    log_size = np.log(bags.sizes) - scaling.log_size
    for block, center, z in _logits(bags, scaling, theta, False):
        raw = np.concatenate([array[:, features] for array in block.arrays])
        last = np.column_stack([np.ones(len(z)), block.segments.spread(log_size[block.bags])])
        scaled = (raw - center[features]) * scaling.gain[features]
        rows = np.column_stack([scaled, last[:, free[len(features) :] - bags.n_features]])
        total += (rows.T * fisher_weights(z) * block.segments.spread(weights[block.bags])) @ rows
    return total


def _logits(
    bags: Bags, scaling: Scaling, theta: np.ndarray, in_float64: bool
) -> Iterator[tuple[Block, np.ndarray, np.ndarray]]:
    """Each block, the features' mean in its units, and its instance logits."""
    coef = theta[:-2] * scaling.gain
    offsets = theta[-2] + theta[-1] * (np.log(bags.sizes) - scaling.log_size)
    recenter = in_float64 or (np.abs(scaling.center) * scaling.gain > _FAR_FROM_ZERO).any()
    for block in blocks(bags):
        center = scaling.center
        if recenter:
            taken = center if in_float64 else center.astype(block.dtype)
            block, center = block.minus(taken), center - taken
        z = block.segments.spread(offsets[block.bags] - coef @ center)
        if coef.any():  # Every fit starts from zero weights.
            z += block.times(coef)
        yield block, center, z
