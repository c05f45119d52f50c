"""What a fit would have said of each training bag, had that bag been left out.

For labels of 0 and 1 that is the probability of a 1. For an `Outcome` it is the log density of the
bag's own label. Neither way here can take out a whole patient: on look-alike slides with random
labels both then still give an AUC near 1. So a fit has NaN for a bag that is not `Training.alone`.
"""

import numpy as np
from scipy.special import expit, logsumexp

from bayesmil.inference.gaussian import left_out_logits
from bayesmil.inference.posteriors.linearised import moderated
from bayesmil.models.likelihoods.outcome import Outcome
from bayesmil.models.parts import Likelihood

_NODES = 31


def is_mostly_known(left_out: np.ndarray) -> bool:
    """Whether the bags that have a value can speak for all."""
    return bool(np.isnan(left_out).mean() <= 0.5)


def importance_weights(log_likelihood: np.ndarray) -> np.ndarray:
    """They take a bag out of draws (chain, draw, bag), truncated as by Ionides (2008)."""
    weights = np.exp(log_likelihood.min(axis=(0, 1)) - log_likelihood)
    return weights.clip(max=weights.mean(axis=(0, 1)) * np.sqrt(weights[..., 0].size))


def by_reweighting(
    likelihood: Likelihood, values: np.ndarray, pointwise: np.ndarray, powers: np.ndarray
) -> np.ndarray:
    """From draws of the `values`, and their `pointwise` log-likelihood before its `powers`."""
    weights = importance_weights(powers * pointwise)
    if isinstance(likelihood, Outcome):
        return logsumexp(pointwise, axis=(0, 1), b=weights / weights.sum(axis=(0, 1)))
    return np.average(expit(values), axis=(0, 1), weights=weights)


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
    if not isinstance(likelihood, Outcome):
        return moderated(mean, variance)
    # The nodes follow the posterior, which may be far narrower than the Gaussian without the bag.
    variance = variance.clip(min=1e-12)
    nodes, masses = (part[:, None] for part in np.polynomial.hermite_e.hermegauss(_NODES))
    points = values + nodes / np.sqrt(1 / variance + weight)
    ratio = (nodes**2 - (points - mean) ** 2 / variance - np.log1p(variance * weight)) / 2
    return logsumexp(likelihood.log_density(points, y) + ratio, axis=0, b=masses / masses.sum())
