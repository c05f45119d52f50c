"""The generalised mean of the instances' probabilities (Manivannan et al. 2017, equation 4).

::

    P_i = (mean_j p_ij^r)^(1 / r)

It is the mean at r = 1, and tends to the maximum. The parameter is ``log r``, and pooling is done
on logarithms, so any r is stable.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesmil.data.segments import Segments
from bayesmil.models.layout import Dims, Labelled, Named
from bayesmil.models.maths import LEAST_EXPONENT, softplus
from bayesmil.models.parts import Pooled, Pooling, Tensors

LARGEST_R = 100.0
"""The mean of such powers is within 7% of the maximum, in a bag of a thousand."""
_LARGEST_LOG_P = -1e-15
"""A bag's probability stays this far below one, so that its logit is finite."""
_NEARLY_SURE = -1e-4
"""Above this ``log P``, a mean of powers is too near one for float32 to hold what it lacks."""


@dataclass(frozen=True)
class GeneralisedMean(Pooling):
    @property
    def dims(self) -> Dims:
        return {"log_r": {}}

    def pool(self, logits: np.ndarray, segments: Segments, p: Named) -> Pooled:
        log_p, terms, log_bag = _powers(logits, segments, p)
        miss, total = -np.expm1(log_bag), segments.sum(terms)
        by_r = (segments.sum(terms * log_p) / total - log_bag) / miss
        terms *= np.expm1(log_p) * segments.spread((-1 / (total * miss)).astype(terms.dtype))
        return Pooled(log_bag - np.log(miss), terms, {"log_r": by_r})

    def values(self, logits: np.ndarray, segments: Segments, p: Named) -> np.ndarray:
        log_bag = _powers(logits, segments, p)[2]
        return log_bag - np.log(-np.expm1(log_bag))

    def variables(self, p: Named) -> Labelled:
        return {"r": ((), np.minimum(np.exp(p["log_r"]), LARGEST_R))}

    def graph(self, logits: Any, bag_index: Any, size: Any, p: Tensors) -> Any:
        import pytensor.tensor as pt
        from pytensor.gradient import disconnected_grad

        def bag_sum(values: Any) -> Any:
            return pt.zeros_like(size)[bag_index].inc(values)

        log_p, r = -pt.softplus(-logits), pt.exp(p["log_r"])
        # PyTensor has no maximum by segment. This soft one is near enough to prevent underflow, and
        # the result does not depend on it.
        top = disconnected_grad(pt.log(bag_sum(pt.exp(3 * log_p)) + 1e-300) / 3)
        total = bag_sum(pt.exp(r * (log_p - top[bag_index])))
        log_bag = pt.minimum(top + pt.log(total / size) / r, _LARGEST_LOG_P)
        return log_bag - pt.log1mexp(log_bag)


def _powers(
    logits: np.ndarray, segments: Segments, p: Named
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """``log p``, each instance's term of the mean over its bag's largest power, and ``log P``."""
    log_p, r = -softplus(-logits), np.exp(p["log_r"])[..., None]
    top = segments.max(log_p)
    exponents = r.astype(top.dtype) * (log_p - segments.spread(top))
    terms = np.exp(exponents.clip(min=LEAST_EXPONENT))
    terms *= segments.shares
    log_bag = top + np.log(segments.sum(terms)) / r
    if (sure := log_bag > _NEARLY_SURE).any():
        lack = segments.sum(np.expm1(exponents) * segments.shares)
        log_bag = np.where(sure, top + np.log1p(lack * sure) / r, log_bag)
    return log_p, terms, np.minimum(log_bag, _LARGEST_LOG_P)
