"""SCC-MIL's network (Manivannan et al. 2017, equations 1 to 3).

With K sub-categories, on standardised features::

    q_ijk = sigmoid(mu_k' [x_ij, 1]),        z_ij = w' q_ij + b

``M = [mu_1 ... mu_K]`` has shape (features + 1, K). Its blocks are `Copied`, and end in a column of
ones. In a fit they are float32, which halves its time.
"""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from bayesmil.bags import Bags
from bayesmil.data.access import stack
from bayesmil.data.blocks import Copied
from bayesmil.data.coding import Coding
from bayesmil.data.scaling import Scaling
from bayesmil.data.segments import Segments
from bayesmil.data.sources import InMemory
from bayesmil.data.training import Tasks, Training
from bayesmil.models.layout import Labelled, Named
from bayesmil.models.parts import Predictor, Tensors

_RESPONSES_AT_ONCE = 1_000_000
"""Draws are taken a few at a time, so that memory does not grow with their number."""
_LEAST_SLOPE = 1e-25
"""A large r leaves most instances smaller slopes, whose subnormal products are very slow."""


@dataclass(frozen=True)
class Subcategories(Predictor):
    """`scaling` has one row, since the model has no tasks."""

    scaling: Scaling
    count: int

    identified = False

    @classmethod
    def learn(cls, bags: Bags, y: np.ndarray, count: int, *, level: bool) -> tuple[Self, Training]:
        """The predictor for these bags, and the bags as it reads them.

        Under a prior the features are to be `level`: else one rare word saturates every unit.
        """
        scaling = replace(Scaling.learn(bags), coding=Coding.learn(bags))
        predictor = cls(Scaling.of_tasks([scaling.levelled(bags) if level else scaling]), count)
        return predictor, Training(bags, y, Tasks(), [InMemory(predictor._block(bags, np.float32))])

    @property
    def dims(self) -> dict[str, dict[str, int]]:
        each = {"subcategory": self.count}
        return {"M": {"input": self.scaling.gain.shape[1] + 1} | each, "w": each, "b": {}}

    @property
    def structure(self) -> Hashable:
        return Subcategories, self.scaling.gain.shape, self.count

    def copied(self, bags: Bags, task: int) -> Copied:
        return self._block(bags, np.float64)

    def _block(self, bags: Bags, dtype: DTypeLike) -> Copied:
        rows = np.ones((bags.sizes.sum(), bags.n_features + 1), dtype=dtype)
        rows[:, :-1] = self.scaling[0].transform(stack(bags))
        log_size = np.log(bags.sizes) - self.scaling.log_size
        return Copied(Segments(bags.sizes), log_size, self.scaling.design(bags), rows)

    def logits(self, block: Any, p: Named) -> np.ndarray:
        logits = np.empty((len(p["b"]), len(block.rows)))
        step = max(1, _RESPONSES_AT_ONCE // (max(block.rows.shape) * self.count))
        for some in (slice(start, start + step) for start in range(0, len(logits), step)):
            logits[some] = self.tangent(block, {k: v[some] for k, v in p.items()}).logits
        return logits

    def tangent(self, block: Any, p: Named, previous: Any = None) -> "_Tangent":
        unchanged = previous is not None and np.array_equal(previous.M, p["M"])
        t = previous.t if unchanged else _tanh_of_half(block.rows, p["M"])
        half = p["w"] / 2
        logits = (half.astype(t.dtype)[..., None, :] @ t)[..., 0, :]
        # An optimiser needs smooth values at its one point. A sampler's chains stay in float32.
        logits = logits.astype(float if logits.ndim == 1 else t.dtype, copy=False)
        logits += (p["b"] + half.sum(axis=-1))[..., None].astype(logits.dtype)
        return _Tangent(block, p["M"].copy(), p["w"].copy(), t, logits)

    def variables(self, p: Named) -> Labelled:
        weights, bias = p["M"][..., :-1, :].swapaxes(-1, -2), p["M"][..., -1, :]
        coef, intercept = self.scaling[0].to_user_units(weights, bias)
        return {
            "subcategory_coef": (("subcategory", "feature"), coef),
            "subcategory_intercept": (("subcategory",), intercept),
            "subcategory_weights": (("subcategory",), p["w"].copy()),
            "intercept": ((), p["b"].copy()),
        }

    def graph_data(self, data: Training) -> Labelled:
        return {"X": (("instance", "input"), data.sources[0].whole.rows.astype(np.float64))}

    def graph(self, p: Tensors, given: Tensors) -> Any:
        import pytensor.tensor as pt

        return pt.sigmoid(given["X"] @ p["M"]) @ p["w"] + p["b"]


@dataclass
class _Tangent:
    """The responses are ``q = (1 + t) / 2``, of shape (..., subcategories, instances)."""

    block: Copied
    M: np.ndarray
    w: np.ndarray
    t: np.ndarray
    logits: np.ndarray

    def pull_back(self, slopes: np.ndarray, names: Collection[str]) -> Named:
        total, t = slopes.sum(axis=-1), self.t
        along = (t @ slopes.astype(t.dtype)[..., None])[..., 0]
        second = {"w": (along + total[..., None]) / 2, "b": total}
        if "M" not in names:
            return second
        first = self._into_first_layer(slopes).reshape(-1, t.shape[-1]) @ self.block.rows
        return {"M": first.reshape(*t.shape[:-1], -1).mT * self.w[..., None, :]} | second

    def by_bag(self, slopes: np.ndarray) -> Mapping[str, np.ndarray]:
        segments, rows, inner = self.block.segments, self.block.rows, self._into_first_layer(slopes)
        M = np.array([(inner[:, a:b] @ rows[a:b]).T for a, b in pairwise(segments.offsets)])
        b = segments.sum(slopes)[:, None]
        w = (segments.sum(self.t * slopes).T + b) / 2
        return {"M": (M * self.w).reshape(len(M), -1), "w": w, "b": b}

    def push(self, steps: Named) -> np.ndarray:
        changes = steps["w"] @ ((1 + self.t) / 2) + steps["b"][:, None]
        for k, slopes in enumerate((1 - self.t**2) / 4 * self.w[:, None]):
            changes += self.block.times(steps["M"][..., k]) * slopes
        return changes

    def _into_first_layer(self, slopes: np.ndarray) -> np.ndarray:
        inner = np.square(self.t)
        inner -= 1
        inner *= (slopes / -4 - _LEAST_SLOPE).astype(inner.dtype)[..., None, :]
        return inner


def _tanh_of_half(rows: np.ndarray, M: np.ndarray) -> np.ndarray:
    """One product serves all leading axes of `M`. NumPy's tanh is faster than SciPy's expit."""
    columns = (M.mT / 2).astype(rows.dtype)
    t = columns.reshape(-1, rows.shape[1]) @ rows.T
    return np.tanh(t, out=t).reshape(*columns.shape[:-1], -1)
