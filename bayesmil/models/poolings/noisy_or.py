"""Noisy-OR: a bag is negative only if all its instances are.

From the instance logits ``z_ij``::

    S_i = sum_j softplus(z_ij),    P_i = 1 - exp(-S_i),    logit_i = S_i + log(1 - exp(-S_i))

The formula for ``p_i`` in Raykar et al.'s (2008) presentation lacks the "1 -".
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from bayesmil.data.segments import Segments
from bayesmil.models.layout import Named
from bayesmil.models.maths import softplus
from bayesmil.models.parts import Pooled, Pooling, Tensors

LEAST_SUM = 1e-307
"""The floor on ``S``, which keeps its logarithm and its reciprocal finite."""
_SAFE_EXPONENT = 80
"""Within this, an exponential neither overflows nor underflows, even in float32."""


@dataclass(frozen=True)
class NoisyOr(Pooling):
    def pool(self, logits: np.ndarray, segments: Segments, p: Named) -> Pooled:
        if (odds := _odds(logits)) is None:
            logits = logits.astype(np.float64)
            terms, each = softplus(logits), expit(logits)
        else:
            terms, each = np.log1p(odds), odds / (1 + odds)
        values, proba = _from_sums(segments.sum(terms))
        return Pooled(values, each / segments.spread(proba))

    def values(self, logits: np.ndarray, segments: Segments, p: Named) -> np.ndarray:
        odds = _odds(logits)
        terms = softplus(logits.astype(np.float64)) if odds is None else np.log1p(odds, out=odds)
        return _from_sums(segments.sum(terms))[0]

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
    # Far below zero only the differences between a bag's logits matter: lift them out of underflow.
    logits = logits + segments.spread((-100 - segments.max(logits)).clip(min=0))
    return NoisyOr().pool(logits, segments, {}).slopes.clip(max=1)


def _odds(logits: np.ndarray) -> np.ndarray | None:
    """The one exponential that gives both softplus and sigmoid; None if it is not safe."""
    safe = logits.min() > -_SAFE_EXPONENT and logits.max() < _SAFE_EXPONENT
    return np.exp(logits) if safe else None


def _from_sums(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The bags' logits and probabilities."""
    sums = np.maximum(sums, LEAST_SUM)
    proba = -np.expm1(-sums)
    return sums + np.log(proba), proba
