"""What a fit would have said of each training bag, had that bag been left out.

That is the log density of the bag's own label. Neither way here can take out a whole patient: on
look-alike slides with random labels both then still give an AUC near 1. So a fit has NaN for a bag
that is not `Training.alone`.
"""

import numpy as np
from scipy.special import logsumexp

from bayesmil.inference.gaussian import left_out_logits
from bayesmil.models.maths import LEAST_PROBA
from bayesmil.models.parts import Likelihood

_NODES = 31
"""Of Gauss-Hermite quadrature over a value."""


def is_mostly_known(left_out: np.ndarray) -> bool:
    """Whether the bags that have a value can speak for all."""
    return bool(np.isnan(left_out).mean() <= 0.5)


def importance_weights(log_likelihood: np.ndarray) -> np.ndarray:
    """They take a bag out of draws (chain, draw, bag), truncated as by Ionides (2008)."""
    weights = np.exp(log_likelihood.min(axis=(0, 1)) - log_likelihood)
    return weights.clip(max=weights.mean(axis=(0, 1)) * np.sqrt(weights[..., 0].size))


def by_reweighting(density: np.ndarray, in_the_fit: np.ndarray) -> np.ndarray:
    """From draws of each label's log `density`, and of what it added to the log posterior."""
    weights = importance_weights(in_the_fit)
    return logsumexp(density, axis=(0, 1), b=weights / weights.sum(axis=(0, 1)))


def as_density(proba: np.ndarray, y: np.ndarray, least: float = LEAST_PROBA) -> np.ndarray:
    """From the probability of a 1, for labels of 0 and 1."""
    return np.log(np.where(y, proba, 1 - proba).clip(min=least))


def as_proba(density: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The inverse of `as_density`."""
    return np.where(y, np.exp(density), -np.expm1(density)).clip(0, 1)


def by_newton_step(
    likelihood: Likelihood,
    values: np.ndarray,
    variance: np.ndarray,
    y: np.ndarray,
    powers: np.ndarray,
) -> np.ndarray:
    """From a Gaussian over each value."""
    score, weight = likelihood.score(values, y), likelihood.weight(values, y)
    mean, variance = left_out_logits(values, variance, powers * score, powers * weight)
    # The nodes follow the posterior, which may be far narrower than the Gaussian without the bag.
    variance = variance.clip(min=1e-12)
    nodes, masses = (part[:, None] for part in np.polynomial.hermite_e.hermegauss(_NODES))
    points = values + nodes / np.sqrt(1 / variance + weight)
    ratio = (nodes**2 - (points - mean) ** 2 / variance - np.log1p(variance * weight)) / 2
    return logsumexp(likelihood.log_density(points, y) + ratio, axis=0, b=masses / masses.sum())
