"""Bayesian logistic regression with an intercept for each bag, whose prior scales are learned.

For instance j of bag i, with a score ``z`` and columns ``x``::

    P(label_ij = 1) = sigmoid(a z_ij + b + v'x_ij + u_i + offset_ij)
    a ~ Normal(1, 0.5),  b ~ Normal(0, 25),  v ~ Normal(0, tau^2 I),  u_i ~ Normal(0, sigma^2)

The second arguments are variances. `tau` and `sigma` lie on a grid. Each pair of them gets a
Gaussian, and a weight from Laplace's approximation of its evidence.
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


class _Prior(NamedTuple):
    """The variances of ``(a, b, v)``, and that of ``u``."""

    variances: np.ndarray
    sigma2: float


class _Gaussian(NamedTuple):
    """`factor` is the Cholesky factor of the marginal precision of `coef`.

    Given `coef`, the `effects` have the precisions `own`, and move by ``-pull @ step`` with it.
    """

    coef: np.ndarray
    effects: np.ndarray
    factor: np.ndarray
    own: np.ndarray
    pull: np.ndarray
    log_evidence: float


def posterior_draws(
    data: Labelled, count: int, rng: np.random.Generator, *, progress: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Draws of ``(a, b, v)``, shape (count, 2 + columns), and of `sigma`, shape (count,)."""
    columns = data.design[:, 2:]
    power = np.einsum("ij,ij->", columns, columns) / len(columns) or 1.0
    priors = [
        _Prior(np.r_[_SLOPE_VARIANCE, _INTERCEPT_VARIANCE, [s**2 / power] * columns.shape[1]], u**2)
        for s, u in product(_FEATURE_SPREADS, _BAG_SPREADS)
    ]
    start, fits = (np.zeros(data.design.shape[1]), np.zeros(len(data.weights))), []
    with progress_bar(progress, "Calibrating", len(priors), "fit") as bar:
        for prior in priors:
            fits.append(fit := _newton(data, prior, *start))
            start = fit.coef, fit.effects
            bar.update()

    log_prior = np.log(np.tile(_BAG_SPREAD_PRIOR, len(_FEATURE_SPREADS)))
    chosen = rng.choice(len(fits), count, p=softmax(log_prior + [f.log_evidence for f in fits]))
    draws = rng.standard_normal((count, data.design.shape[1]))
    for k in np.unique(chosen):
        steps = solve_triangular(fits[k].factor, draws[chosen == k].T, lower=True, trans="T")
        draws[chosen == k] = _mean(data, priors[k], fits[k]) + steps.T
    return draws, np.sqrt([prior.sigma2 for prior in priors])[chosen]


def _mean(data: Labelled, prior: _Prior, mode: _Gaussian) -> np.ndarray:
    """The variational mean of `coef`, under the mode's covariance.

    It makes the gradient vanish on average over the Gaussian. Around the mode itself, draws would
    call too many instances positive where few are, since the posterior is skewed. The average of
    ``sigmoid(t)`` is taken as ``sigmoid(t / sqrt(1 + pi var(t) / 8))``.
    """
    rows = data.design - np.repeat(mode.pull, data.segments.sizes, axis=0)
    whitened = solve_triangular(mode.factor, rows.T, lower=True)
    variance = np.einsum("ij,ij->j", whitened, whitened) + data.segments.spread(1 / mode.own)
    return _newton(data, prior, mode.coef, mode.effects, (1 + np.pi / 8 * variance) ** -0.5).coef


def _newton(
    data: Labelled,
    prior: _Prior,
    coef: np.ndarray,
    effects: np.ndarray,
    gain: np.ndarray | float = 1.0,
) -> _Gaussian:
    """Where the gradient vanishes, if each probability is ``sigmoid(gain * logit)``.

    The block of the Hessian for the `effects` is diagonal, so time is linear in the bags.
    """
    X, segments, (variances, sigma2) = data.design, data.segments, prior
    counts, signs = segments.spread(data.weights), 2 * data.labels - 1
    mean = np.eye(1, len(coef))[0]

    def at(coef: np.ndarray, effects: np.ndarray) -> tuple[np.ndarray, float]:
        logits = gain * (X @ coef + segments.spread(effects) + data.offset)
        penalty = ((coef - mean) ** 2 / variances).sum() + effects @ effects / sigma2
        return expit(logits), (counts / gain) @ log_expit(signs * logits) - penalty / 2

    proba, height = at(coef, effects)
    for _ in range(_MOST_STEPS):
        residual, curvature = counts * (data.labels - proba), counts * gain * proba * (1 - proba)
        by_coef = residual @ X - (coef - mean) / variances
        by_effect = segments.sum(residual) - effects / sigma2
        own, cross = segments.sum(curvature) + 1 / sigma2, segments.weighted_rows(curvature, X)
        rooted, pull = X * np.sqrt(curvature)[:, None], cross / own[:, None]
        factor = np.linalg.cholesky(rooted.T @ rooted + np.diag(1 / variances) - pull.T @ cross)
        step = cho_solve((factor, True), by_coef - by_effect @ pull)
        effect_step = by_effect / own - pull @ step
        if by_coef @ step + by_effect @ effect_step < _SETTLED:
            break
        while (trial := at(coef + step, effects + effect_step))[1] < height:
            step, effect_step = step / 2, effect_step / 2
        coef, effects, (proba, height) = coef + step, effects + effect_step, trial
    log_det = np.log(np.diag(factor) ** 2 * variances).sum() + np.log(own * sigma2).sum()
    return _Gaussian(coef, effects, factor, own, pull, height - log_det / 2)
