"""Project a reference onto features that are chosen already, and find what could replace them."""

from collections.abc import Sequence

import numpy as np

from bayesmil.inference.selection.projection import Exact, Projected, Target, bag_weights
from bayesmil.inference.selection.reference import Reference
from bayesmil.inference.starts import LARGE_BAG
from bayesmil.models.maths import softplus

_STANDS_IN = 0.5
"""The least share of a feature's own contribution that another must be able to make."""


def along(task: Reference, order: Sequence[int], surface: Exact) -> list[Projected]:
    """The projections onto none of the features in `order`, the first, the first two, and so on."""
    fits: list[Projected] = []
    for size in range(len(order) + 1):
        fits.append(_fitted(task, order[:size], surface.first(size), fits[-1] if fits else None))
    return fits


def stand_ins(
    tasks: Sequence[Reference], features: Sequence[int], fits: Sequence[Projected]
) -> np.ndarray:
    """For each of the `features`, how much of its contribution each other one could make.

    That is their squared partial correlation, given the rest of the submodel, in how they move the
    bags' logits. Shape (chosen, all features); zero for the chosen and for all but a large share.
    """
    own, always = tasks[0].target.positions(features), tasks[0].target.always
    regained, lost = np.zeros((2, len(features), 1))
    for task, fit in zip(tasks, fits, strict=True):
        jacobian = task.jacobian_at(features, fit.theta)
        covariance, pull, rest = _given(task.target, own, fit.values, jacobian)
        alone = 1 / covariance.diagonal()[always:, None]
        shared = pull[always:, always:] ** 2 * alone
        loss = fit.theta[always:, None] ** 2 * alone
        regained, lost = regained + loss * shared / (shared + rest[always:]), lost + loss
    share = regained / np.maximum(lost, 1e-300)
    share[:, list(features)] = 0
    return share * (share >= _STANDS_IN)


def _fitted(
    task: Reference, features: Sequence[int], surface: Exact, smaller: Projected | None
) -> Projected:
    """From the `smaller` submodel; in large bags, also from the reference's weights."""
    target, always = task.target.on(features), surface.always
    if smaller is None:
        return target.project(surface, target.mean)
    fit = target.project(surface, np.append(smaller.theta, 0))
    logits = fit.theta[always:] @ surface.rows[always:]
    start = task.theta[task.target.positions(features)]
    if surface.segments.sizes.mean() < LARGE_BAG or 2 * logits.std() > np.linalg.norm(
        start[always:]
    ):
        return fit
    # The intercept scales a bag's expected number of witnesses.
    wanted = -np.log1p(-target.proba.clip(1e-6, 1 - 1e-6))
    start[0] += np.median(np.log(wanted / softplus(surface.values(start)).clip(min=1e-300)))
    return min(fit, target.project(surface, start), key=lambda each: each.cost)


def _given(
    target: Target, own: np.ndarray, values: np.ndarray, jacobian: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The inverse curvature of the parameters at `own`; every column's regression on theirs; and
    the curvature that each column has left."""
    weights = bag_weights(values)
    cross = (jacobian[:, own].T * weights) @ jacobian
    covariance = np.linalg.inv(cross[:, own] + np.diag(target.precision[own]))
    pull = covariance @ cross
    left = np.einsum("i,ij,ij->j", weights, jacobian, jacobian) - (cross * pull).sum(axis=0)
    return covariance, pull, left.clip(min=0) + target.precision
