"""How far a pooling looks past a bag's mean.

With ``m_i`` the mean of a bag's logits ``z_ij``, the inner pooling reads::

    m_i + focus (z_ij - m_i)

At 1 it is that pooling as it stands, in which a few instances can decide. At 0 it sees only the
mean. The parameter is ``logit(focus)``.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from bayesmil.data.segments import Segments
from bayesmil.data.training import Training
from bayesmil.models.layout import Dims, Labelled, Named
from bayesmil.models.parts import Normal, Pooled, Pooling, Tensors

FOCUS = "focus_logit"
FOCUS_PRIOR = Normal(0.0, 1.75, pooled=0.8)
"""The focus is about uniform. Tasks are taken to be much alike in it."""
FEW = 0.5
"""From this focus on, a few instances are said to carry the label."""


@dataclass(frozen=True)
class Focused(Pooling):
    """With no `fixed` focus it is learned. In `p` that may have a last axis of bags."""

    inner: Pooling
    fixed: float | None = None

    @property
    def selective(self) -> bool:
        return self.fixed != 0

    @property
    def plain(self) -> Pooling:
        return self.inner

    @property
    def dims(self) -> Dims:
        return {**self.inner.dims, **({FOCUS: {}} if self.fixed is None else {})}

    @property
    def priors(self) -> dict[str, Normal]:
        return {**self.inner.priors, **({FOCUS: FOCUS_PRIOR} if self.fixed is None else {})}

    def focus(self, p: Named) -> np.ndarray:
        return expit(p[FOCUS]) if self.fixed is None else np.array(self.fixed)

    def focused(self, logits: np.ndarray, segments: Segments, p: Named) -> np.ndarray:
        return logits - _each(1 - self.focus(p), logits, segments) * _apart(logits, segments)

    def pool(self, logits: np.ndarray, segments: Segments, p: Named) -> Pooled:
        focus, apart = self.focus(p), _apart(logits, segments)
        rest = _each(1 - focus, logits, segments)
        values, slopes, own = self.inner.pool(logits - rest * apart, segments, p)
        if self.fixed is None:
            by_logit = (focus * (1 - focus)).reshape(*values.shape[:-1], -1)
            own = {**own, FOCUS: by_logit * segments.sum(slopes * apart)}
        through_mean = segments.of_means(segments.sum(slopes), slopes.dtype)
        return Pooled(values, slopes + rest * (through_mean - slopes), own)

    def values(self, logits: np.ndarray, segments: Segments, p: Named) -> np.ndarray:
        return self.inner.values(self.focused(logits, segments, p), segments, p)

    def neutral(self, log_size: np.ndarray) -> np.ndarray:
        return self.inner.neutral(log_size)

    def variables(self, p: Named) -> Labelled:
        own: Labelled = {"focus": ((), self.focus(p))} if self.fixed is None else {}
        return self.inner.variables(p) | own

    def graph_data(self, data: Training) -> Labelled:
        return {"task_index": (("bag",), data.tasks.index(data.bags).astype(np.int32))}

    def graph(self, logits: Any, bag_index: Any, size: Any, p: Tensors) -> Any:
        import pymc as pm

        focus: Any = self.fixed
        if focus is None:
            dims = "task" if p[FOCUS].ndim else None
            focus = pm.Deterministic("focus", pm.math.sigmoid(p[FOCUS]), dims=dims)
            focus = focus[p["task_index"]][bag_index] if dims else focus
        mean = (size.zeros_like()[bag_index].inc(logits) / size)[bag_index]
        return self.inner.graph(mean + focus * (logits - mean), bag_index, size, p)


def _apart(logits: np.ndarray, segments: Segments) -> np.ndarray:
    return logits - segments.spread(segments.mean(logits).astype(logits.dtype))


def _each(values: np.ndarray, logits: np.ndarray, segments: Segments) -> np.ndarray:
    """One value for all instances, or one for each bag, such that it multiplies their `logits`."""
    values = values.astype(logits.dtype)
    return segments.spread(values) if values.ndim == logits.ndim else values[..., None]
