"""A sum of the instances' rates, and a maximum of their logits that is as soft as the data like."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesmil.data.segments import Segments
from bayesmil.models.layout import Dims, Labelled, Named
from bayesmil.models.maths import LEAST_EXPONENT
from bayesmil.models.parts import Normal, Pooled, Pooling, Tensors

_LOG_R_RANGE = -6, 6
"""Beyond these it is the mean, or the maximum, to within rounding."""


@dataclass(frozen=True)
class LogSumExp(Pooling):
    """``value = log sum_j exp(z_j)``."""

    def pool(self, logits: np.ndarray, segments: Segments, p: Named) -> Pooled:
        top, log_total, slopes = _softmax(logits, segments, np.ones(1))
        return Pooled(top + log_total, slopes)

    def neutral(self, log_size: np.ndarray) -> np.ndarray:
        return -log_size

    def graph(self, logits: Any, bag_index: Any, size: Any, p: Tensors) -> Any:
        return _graph_log_sum(logits, bag_index, size)


@dataclass(frozen=True)
class SoftMaximum(Pooling):
    """``value = log(mean_j exp(r z_j)) / r``: the mean for a small r, the maximum for a large."""

    @property
    def dims(self) -> Dims:
        return {"log_r": {}}

    @property
    def priors(self) -> dict[str, Normal]:
        return {"log_r": Normal(1.0, 1.0)}

    def pool(self, logits: np.ndarray, segments: Segments, p: Named) -> Pooled:
        r = np.exp(p["log_r"].clip(*_LOG_R_RANGE))[..., None]
        top, log_total, slopes = _softmax(logits, segments, r)
        values = top + (log_total - np.log(segments.full_sizes)) / r
        return Pooled(values, slopes, {"log_r": segments.sum(slopes * logits) - values})

    def variables(self, p: Named) -> Labelled:
        return {"r": ((), np.exp(p["log_r"]))}

    def graph(self, logits: Any, bag_index: Any, size: Any, p: Tensors) -> Any:
        import pytensor.tensor as pt

        r = pt.exp(p["log_r"].clip(*_LOG_R_RANGE))
        return (_graph_log_sum(r * logits, bag_index, size) - pt.log(size)) / r


def _softmax(
    logits: np.ndarray, segments: Segments, r: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each bag's largest logit, ``log sum exp(r (z - largest))``, and each term's share of that."""
    top = segments.max(logits)
    terms = np.exp((r.astype(top.dtype) * (logits - segments.spread(top))).clip(LEAST_EXPONENT))
    total = segments.sum(terms := segments.counted(terms))
    terms /= segments.spread(total.astype(terms.dtype))
    return top, np.log(total), terms


def _graph_log_sum(terms: Any, bag_index: Any, size: Any) -> Any:
    """PyTensor has no maximum by segment. Ever sharper soft ones keep the sum in range."""
    import pytensor.tensor as pt
    from pytensor.gradient import disconnected_grad

    top = size.zeros_like()
    for softness in (1000, 20, 1):
        top = disconnected_grad(top)
        total = size.zeros_like()[bag_index].inc(pt.exp((terms - top[bag_index]) / softness))
        top = top + softness * pt.log(total)
    return top
