"""The mean over a bag: of the instances' logits, or of their probabilities."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesmil.data.segments import Segments
from bayesmil.models.layout import Named
from bayesmil.models.parts import Pooled, Pooling, Tensors

_LARGEST_LOGIT = 40
"""Within this, the square of the odds stays in the range of float32."""


@dataclass(frozen=True)
class Mean(Pooling):
    selective = False

    def pool(self, logits: np.ndarray, segments: Segments, p: Named) -> Pooled:
        slopes = np.broadcast_to(segments.shares.astype(logits.dtype), logits.shape)
        return Pooled(segments.sum(segments.counted(logits)) / segments.full_sizes, slopes)

    def graph(self, logits: Any, bag_index: Any, size: Any, p: Tensors) -> Any:
        return size.zeros_like()[bag_index].inc(logits) / size


@dataclass(frozen=True)
class MeanProbability(Pooling):
    """``value = logit(mean_j sigmoid(z_j))``."""

    selective = False

    def pool(self, logits: np.ndarray, segments: Segments, p: Named) -> Pooled:
        odds = np.exp(logits.clip(-_LARGEST_LOGIT, _LARGEST_LOGIT))
        miss = 1 / (1 + odds)
        hit = segments.counted(np.multiply(odds, miss, out=odds))
        ones, zeros = segments.sum(hit), segments.sum(segments.counted(miss))
        slopes = hit * miss * segments.spread((1 / ones + 1 / zeros).astype(logits.dtype))
        return Pooled(np.log(ones / zeros), slopes)

    def graph(self, logits: Any, bag_index: Any, size: Any, p: Tensors) -> Any:
        import pytensor.tensor as pt

        logits = logits.clip(-_LARGEST_LOGIT, _LARGEST_LOGIT)
        ones, zeros = (size.zeros_like()[bag_index].inc(pt.sigmoid(z)) for z in (logits, -logits))
        return pt.log(ones) - pt.log(zeros)
