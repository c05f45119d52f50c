"""Bayesian logistic regression with an intercept for each bag, whose prior scales are learned.

For instance j of bag i, with a score ``z`` and columns ``x``::

    P(label_ij = 1) = sigmoid(a z_ij + b + v'x_ij + u_i + offset_ij)
    a ~ Normal(1, 0.5),  b ~ Normal(0, 25),  v ~ Normal(0, tau^2 I),  u_i ~ Normal(0, sigma^2)

The second arguments are variances. `tau` and `sigma` lie on a grid. Each pair of them gets a
Gaussian at its mode, and a weight from that Gaussian's evidence.
"""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, solve_triangular
from scipy.special import expit, log_expit, softmax

from bayesmil.data.segments import Segments
from bayesmil.runtime import progress_bar

_SLOPE_VARIANCE = 0.5
"""The score is believed, but a slope of zero is within reach."""
_INTERCEPT_VARIANCE = 25.0
"""Two standard deviations reach a share of one in 20,000."""
_FEATURE_SPREADS = (0.1, 0.25, 0.5, 1.0, 2.0, 4.0)
"""The prior sd of ``v'x``, equally likely: from no effect to one that replaces the score."""
_BAG_SPREADS = (0.25, 0.5, 1.0, 2.0, 4.0)
"""The values of `sigma`: from bags that are alike to bags that are nearly all of one label."""
_BAG_SPREAD_PRIOR = (0.15, 0.25, 0.3, 0.25, 0.05)
"""It matters with two or three bags, which cannot show how much bags differ."""
_MOST_STEPS, _SETTLED = 100, 1e-4
"""Newton's method stops when a step promises less log density than this, after about five."""


@dataclass(frozen=True)
class Labelled:
    """Labelled instances, bag after bag.

    Attributes
    ----------
    design : ndarray of shape (instances, 2 + columns)
        ``z``, 1 and ``x``, of which ``z`` and ``x`` are centred.
    labels, offset : ndarray of shape (instances,)
    weights : ndarray of shape (bags,)
        How much each bag's likelihood counts, from 0 to 1.
    """

    design: np.ndarray
    labels: np.ndarray
    offset: np.ndarray
    segments: Segments
    weights: np.ndarray


class _Gaussian(NamedTuple):
    """The mode, and the Cholesky factor of the marginal precision of `coef`."""

    coef: np.ndarray
    effects: np.ndarray
    factor: np.ndarray
    log_evidence: float


def posterior_draws(
    data: Labelled, count: int, rng: np.random.Generator, *, progress: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Draws of ``(a, b, v)``, shape (count, 2 + columns), and of `sigma`, shape (count,)."""
    columns = data.design[:, 2:]
    power = np.einsum("ij,ij->", columns, columns) / len(columns) or 1.0
    grid = list(product(_FEATURE_SPREADS, _BAG_SPREADS))
    coef, effects = np.zeros(data.design.shape[1]), np.zeros(len(data.weights))
    fits = []
    with progress_bar(progress, "Calibrating", len(grid), "fit") as bar:
        for spread, sigma in grid:
            variances = np.full(len(coef), spread**2 / power)
            variances[:2] = _SLOPE_VARIANCE, _INTERCEPT_VARIANCE
            fits.append(fit := _laplace(data, variances, sigma**2, coef, effects))
            coef, effects = fit.coef, fit.effects
            bar.update()

    prior = np.tile(_BAG_SPREAD_PRIOR, len(_FEATURE_SPREADS))
    weights = softmax(np.log(prior) + [fit.log_evidence for fit in fits])
    chosen = rng.choice(len(grid), count, p=weights)
    draws = rng.standard_normal((count, len(coef)))
    for k in np.unique(chosen):
        steps = solve_triangular(fits[k].factor, draws[chosen == k].T, lower=True, trans="T")
        draws[chosen == k] = fits[k].coef + steps.T
    return draws, np.array(grid)[chosen, 1]


def _laplace(
    data: Labelled, variances: np.ndarray, sigma2: float, coef: np.ndarray, effects: np.ndarray
) -> _Gaussian:
    """Newton's method from `coef` and `effects`, whose block of the Hessian is diagonal."""
    X, segments = data.design, data.segments
    counts, signs = segments.spread(data.weights), 2 * data.labels - 1
    mean = np.eye(1, len(coef))[0]

    def at(coef: np.ndarray, effects: np.ndarray) -> tuple[np.ndarray, float]:
        logits = X @ coef + segments.spread(effects) + data.offset
        penalty = ((coef - mean) ** 2 / variances).sum() + effects @ effects / sigma2
        return expit(logits), counts @ log_expit(signs * logits) - penalty / 2

    proba, height = at(coef, effects)
    for _ in range(_MOST_STEPS):
        residual, curvature = counts * (data.labels - proba), counts * proba * (1 - proba)
        by_coef = residual @ X - (coef - mean) / variances
        by_effect = segments.sum(residual) - effects / sigma2
        own, cross = segments.sum(curvature) + 1 / sigma2, segments.weighted_rows(curvature, X)
        rooted = X * np.sqrt(curvature)[:, None]
        precision = rooted.T @ rooted + np.diag(1 / variances) - (cross.T / own) @ cross
        factor = np.linalg.cholesky(precision)
        step = cho_solve((factor, True), by_coef - (by_effect / own) @ cross)
        effect_step = (by_effect - cross @ step) / own
        if by_coef @ step + by_effect @ effect_step < _SETTLED:
            break
        while (trial := at(coef + step, effects + effect_step))[1] < height:
            step, effect_step = step / 2, effect_step / 2
        coef, effects, (proba, height) = coef + step, effects + effect_step, trial
    log_det = np.log(np.diag(factor) ** 2 * variances).sum() + np.log(own * sigma2).sum()
    return _Gaussian(coef, effects, factor, height - log_det / 2)
