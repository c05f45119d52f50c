"""Harrell's C-index."""

import numpy as np

_PAIRS_AT_ONCE = 4_000_000


def concordance(y: np.ndarray, risk: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The share of pairs in which the bag with the earlier event has the higher risk.

    `y` has the columns time and event. A pair counts if one bag is known to outlast the other's
    event, and equal risks count half. There is a result for each row of `weights` (rows, bags),
    which is NaN if no pair counts.
    """
    time, event = y[:, 0], y[:, 1] > 0
    right, pairs = np.zeros((2, len(weights)))
    for own in np.array_split(np.flatnonzero(event), 1 + event.sum() * len(y) // _PAIRS_AT_ONCE):
        later = (time > time[own, None]) | ((time == time[own, None]) & ~event)
        agreed = later * (1 + np.sign(risk[own, None] - risk)) / 2
        right += np.vecdot(weights @ agreed.T, weights[:, own])
        pairs += np.vecdot(weights @ later.T, weights[:, own])
    return np.divide(right, pairs, out=np.full_like(right, np.nan), where=pairs > 0)
