"""Functions of logits that stay finite at any size."""

import numpy as np
from scipy.special import expit

LEAST_EXPONENT = -50
"""Smaller terms add nothing, and would be slow subnormal numbers in float32."""
LEAST_PROBA = 1e-12
"""Keeps the logarithm and the logit of a probability finite."""
LOGISTIC_STRETCH = 0.346
"""With this c, the mean of ``sigmoid(sqrt(1 + c s^2) v + s z)`` over a standard normal z is within
0.01 of ``sigmoid(v)``."""


def softplus(z: np.ndarray) -> np.ndarray:
    """``log(1 + exp(z))``."""
    return np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z)))


def sigmoid_slope(z: np.ndarray) -> np.ndarray:
    """``P (1 - P)`` for ``P = sigmoid(z)``."""
    return expit(z) * expit(-z)


def normal_log_density(
    x: np.ndarray, mean: np.ndarray | float, sd: np.ndarray | float
) -> np.ndarray:
    """Summed over all but the first two axes, (chain, draw). An entry with no `sd` is left out."""
    free = np.asarray(sd) > 0
    sd = np.where(free, sd, 1)
    each = -(((x - mean) / sd) ** 2 / 2 + np.log(sd * np.sqrt(2 * np.pi))) * free
    return each.reshape(*x.shape[:2], -1).sum(axis=-1)
