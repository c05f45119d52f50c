"""ArviZ's measures of how well chains have mixed, at their worst over many quantities."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from bayesmil.data.memory import VALUES_AT_ONCE

LEAST_ESS, MOST_RHAT, MOST_DIVERGENT = 400, 1.02, 0.005
"""ArviZ's ESS, and an R-hat that the worst of hundreds of well-mixed weights stays below."""
NETWORK_ESS = 160
"""What a network's run aims at. Well-mixed chains with this ESS keep R-hat below 1.05."""
SCREENED, THOROUGH = 16, 96
"""How many of the slowest quantities ArviZ is given: while fitting, and for a diagnosis."""
_TAILS = 0.11, 0.89
"""Those of ``az.summary``."""
_LEAST_DRAWS, _BATCHES = 4, 10
"""ArviZ needs the first. The second is for each chain, in the quick screen."""


class Mixing(NamedTuple):
    """The largest R-hat, which is NaN for one chain, and the least bulk and tail ESS."""

    rhat: float
    bulk: float
    tail: float

    @property
    def ess(self) -> float:
        return min(self.bulk, self.tail)


def mixing(variables: Iterable[np.ndarray], most: int = SCREENED) -> Mixing:
    """Of draws of shape (chain, draw, ...). The ESS is zero if they are too few or never moved.

    ArviZ takes 3 ms for a quantity, so it is given the `most` whose batches differ most.
    """
    from arviz_stats.base import array_stats

    parts = [_slowest(part, most) for values in variables for part in _varying(values)]
    if not parts or parts[0].shape[2] < _LEAST_DRAWS:
        return Mixing(np.nan, 0, 0)
    draws = _slowest(np.concatenate(parts), most)
    with np.errstate(all="ignore"):
        rhat = np.nanmax(array_stats.rhat(draws)) if draws.shape[1] > 1 else np.nan
        tail = array_stats.ess(draws, method="tail", prob=_TAILS)
        bulk = array_stats.ess(draws, method="bulk")
    return Mixing(float(rhat), *(float(np.nan_to_num(ess).min()) for ess in (bulk, tail)))


def _varying(values: np.ndarray) -> Iterable[np.ndarray]:
    """The quantities that are finite and not constant, a few at a time: (quantity, chain, draw)."""
    if values.strides[1] == 0:
        return
    values = np.moveaxis(values.reshape(*values.shape[:2], -1), 2, 0)
    for part in np.array_split(values, 1 + values.size // VALUES_AT_ONCE):
        if (
            varies := (part != part[:, :1, :1]).any(axis=(1, 2)) & np.isfinite(part[:, 0, 0])
        ).any():
            yield np.ascontiguousarray(part[varies])


def _slowest(draws: np.ndarray, most: int) -> np.ndarray:
    """By how far batches differ in their shares of draws below the median, or in either tail."""
    if len(draws) <= most:
        return draws
    size = max(draws.shape[2] // _BATCHES, 1)
    batches = draws[..., : draws.shape[2] // size * size].reshape(len(draws), -1, size)
    ordered, spreads = np.sort(batches.reshape(len(draws), -1)), []
    for level in (0.5, *_TAILS):
        below = batches <= ordered[:, int(level * ordered.shape[1]), None, None]
        spreads.append(below.mean(axis=2).var(axis=1) / (level * (1 - level)))
    return draws[np.argsort(np.max(spreads, axis=0), kind="stable")[-most:]]
