"""Scores under many sets of weights at once, for the Bayesian bootstrap."""

from collections.abc import Iterator

import numpy as np

_BATCHES, _BATCH = 40, 50  # 2,000 resamples, few of which are in memory at once


def resampled(unit: np.ndarray, random_state: int) -> Iterator[np.ndarray]:
    """Batches of weights (rows, bags), which are equal among the bags of one numbered `unit`."""
    rng = np.random.default_rng(random_state)
    return (rng.exponential(size=(_BATCH, unit.max() + 1))[:, unit] for _ in range(_BATCHES))


def weighted_auc(y: np.ndarray, proba: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The AUC under each row of weights, with ties counted half."""
    positive, negative = np.flatnonzero(y == 1), np.flatnonzero(y == 0)
    negative = negative[np.argsort(proba[negative])]
    share = np.pad(weights[:, negative].cumsum(axis=1), ((0, 0), (1, 0)))
    share /= share[:, -1:]
    under = share[:, np.searchsorted(proba[negative], proba[positive], "left")]
    up_to = share[:, np.searchsorted(proba[negative], proba[positive], "right")]
    return np.average((under + up_to) / 2, axis=1, weights=weights[:, positive])


def weighted_log_loss(y: np.ndarray, proba: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The log loss under each row of weights."""
    losses = -np.log(np.maximum(np.where(y == 1, proba, 1 - proba), np.finfo(float).eps))
    return weights @ losses / weights.sum(axis=1)
