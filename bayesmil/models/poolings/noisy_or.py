"""Noisy-OR: a bag is negative only if all its instances are.

From the instance logits ``z_ij``::

    S_i = sum_j softplus(z_ij),    P_i = 1 - exp(-S_i),    logit_i = S_i + log(1 - exp(-S_i))

The formula for ``p_i`` in the slides of Raykar et al. (2008) lacks the "1 -".
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from bayesmil.data.segments import Segments
from bayesmil.models.layout import Named
from bayesmil.models.parts import Pooled, Pooling, Tensors

LEAST_SUM = 1e-307
"""The floor on ``S``, which keeps its logarithm and its reciprocal finite."""
_LARGEST_EXPONENT = {4: 80, 8: 600}
"""By the bytes of a float. Within this, neither an exponential nor a slope leaves its range."""


@dataclass(frozen=True)
class NoisyOr(Pooling):
    def pool(self, logits: np.ndarray, segments: Segments, p: Named) -> Pooled:
        odds, sums, lifted = _odds_and_sums(logits, segments)
        values, proba = _from_sums(sums)
        each = np.divide(odds, 1 + odds, odds)
        each /= segments.spread(
            (proba if lifted is None else -np.expm1(-lifted)).astype(each.dtype)
        )
        return Pooled(values, segments.counted(each))

    def values(self, logits: np.ndarray, segments: Segments, p: Named) -> np.ndarray:
        return _from_sums(_odds_and_sums(logits, segments)[1])[0]

    def bends(self, logits: np.ndarray, pooled: Pooled) -> tuple[np.ndarray, np.ndarray]:
        return pooled.slopes * expit(-logits), -expit(-pooled.values)

    def neutral(self, log_size: np.ndarray) -> np.ndarray:
        return -log_size

    def graph(self, logits: Any, bag_index: Any, size: Any, p: Tensors) -> Any:
        import pytensor.tensor as pt

        sums = pt.maximum(pt.zeros_like(size)[bag_index].inc(pt.softplus(logits)), LEAST_SUM)
        return sums + pt.log1mexp(-sums)


def responsibility(logits: np.ndarray, segments: Segments) -> np.ndarray:
    """``P(instance is positive | its bag is)``, which is the slope of the bag's logit."""
    return NoisyOr().pool(logits, segments, {}).slopes.clip(max=1)


def _odds_and_sums(
    logits: np.ndarray, segments: Segments, may_lift: bool = True
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """``exp(z)``, which gives both softplus and sigmoid, and ``S``.

    Far below zero ``S`` is in proportion to the odds. A bag that lies there is lifted out of
    underflow: the odds are then the lifted ones, and the last result is their ``S``.
    """
    largest = _LARGEST_EXPONENT[logits.itemsize]
    odds = logits.clip(-largest, largest)
    terms = np.log1p(np.exp(odds, out=odds))
    sums = segments.sum(segments.counted(np.maximum(terms, logits, out=terms)))
    if not (may_lift and sums.min() < np.exp(-0.7 * largest)):
        return odds, sums, None
    lift = (-largest / 2 - segments.max(logits)).clip(min=0)
    odds, lifted, _ = _odds_and_sums(logits + segments.spread(lift), segments, False)
    return odds, lifted * np.exp(-lift, dtype=np.float64), lifted


def _from_sums(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The bags' logits and probabilities."""
    sums = np.maximum(sums, LEAST_SUM)
    proba = -np.expm1(-sums)
    return sums + np.log(proba), proba
