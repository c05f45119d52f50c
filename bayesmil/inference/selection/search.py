"""Search forward for the features that best reproduce a reference, in all its tasks together.

Candidates are ranked by what one Newton step would gain, from two points of view. The submodel's
own shows what helps it now. The reference's knows the witnesses, which a weak submodel cannot find
in large bags. The best few by each are then fitted exactly, and the best of those is kept.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import expit

from bayesmil.inference.selection.projection import (
    Exact,
    Projected,
    Target,
    bag_weights,
)
from bayesmil.inference.selection.reference import Reference
from bayesmil.inference.starts import LARGE_BAG
from bayesmil.models.maths import softplus

_CANDIDATES = 2
"""From each point of view."""
_STANDS_IN = 0.5
"""The least share of a feature's own contribution that another must be able to make."""


def forward(
    tasks: Sequence[Reference],
    usable: np.ndarray,
    size: int,
    *,
    thorough: bool,
    on_step: Callable[[], object],
) -> list[int]:
    """`size` of the `usable` features. Unless it is `thorough`, it never reads an instance."""
    chosen: list[int] = []
    planes = [task.target.on([]).mean for task in tasks]
    exact = [_fitted(task, [], task.exact([]), None) for task in tasks] if thorough else []
    for _ in range(size):
        free = np.setdiff1d(np.flatnonzero(usable), chosen)
        fits = [
            task.target.on(chosen).project(task.on_plane(chosen), start)
            for task, start in zip(tasks, planes, strict=True)
        ]
        planes = [np.append(fit.theta, 0) for fit in fits]
        ranked = _ranked(tasks, chosen, free, fits, [task.plane.jacobian for task in tasks])
        best = ranked[0]
        if thorough:
            pairs = list(zip(tasks, exact, strict=True))
            jacobians = [task.jacobian_at(chosen, fit.theta) for task, fit in pairs]
            tried = {
                k: [
                    _fitted(task, [*chosen, k], task.exact([*chosen, k]), fit)
                    for task, fit in pairs
                ]
                for k in dict.fromkeys(ranked + _ranked(tasks, chosen, free, exact, jacobians))
            }
            best, exact = min(tried.items(), key=lambda item: sum(fit.cost for fit in item[1]))
        chosen.append(best)
        on_step()
    return chosen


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


def _ranked(
    tasks: Sequence[Reference],
    chosen: Sequence[int],
    free: np.ndarray,
    fits: Sequence[Projected],
    jacobians: Sequence[np.ndarray],
) -> list[int]:
    """The best few of the `free` features, by their score statistics."""
    gains = np.zeros(len(free))
    for task, fit, jacobian in zip(tasks, fits, jacobians, strict=True):
        rest = _given(task.target, task.target.positions(chosen), fit.values, jacobian)[2]
        gains += (((task.target.proba - expit(fit.values)) @ jacobian) ** 2 / rest)[
            task.target.positions(free.tolist())[task.target.always :]
        ]
    return free[np.argsort(-gains, kind="stable")[:_CANDIDATES]].tolist()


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
