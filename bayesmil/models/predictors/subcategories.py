"""SCC-MIL's network (Manivannan et al. 2017, equations 1 to 3).

With K sub-categories, on standardised features::

    q_ijk = sigmoid(mu_k' [x_ij, 1]),        z_ij = w' q_ij + b

``M = [mu_1 ... mu_K]`` has shape (features + 1, K). Its blocks end in a column of ones. In a
fit they are float32, which halves its time.
"""

from collections.abc import Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from bayesmil.bags import Bags
from bayesmil.data.access import is_sparse, pieces, precision_for, spans_of
from bayesmil.data.blocks import Block, Copied
from bayesmil.data.in_place import LEAST_SLOPE, WithOnes
from bayesmil.data.neighbours import smoothed
from bayesmil.data.scaling import Scaling
from bayesmil.data.shards import Shards
from bayesmil.data.training import Training
from bayesmil.models.layout import Labelled, Layout, Named
from bayesmil.models.parts import Predictor, Tensors

_RESPONSES_AT_ONCE = 1_000_000
"""Draws are taken a few at a time, so that memory does not grow with their number."""
MANY_WEIGHTS, _BITS = 1_000_000, 10
"""In all draws together. Rounding moves a weight by under a thousandth of itself."""


@dataclass(frozen=True)
class Subcategories(Predictor):
    """`scaling` has one row, since the model has no tasks."""

    scaling: Scaling
    count: int

    identified = False

    @classmethod
    def learn(
        cls, shards: Shards, y: np.ndarray, count: int, *, level: bool
    ) -> tuple[Self, Training]:
        """The predictor for these bags, and the bags as it reads them.

        Under a prior the features are to be `level`: else one rare word saturates every unit.
        """
        scaling = shards.scaling[0]
        scaling = scaling.levelled(shards.bags, shards.workers[0]) if level else scaling
        predictor = cls(Scaling.of_tasks([scaling]), count)
        return predictor, Training.of(shards, predictor, y, shards.bags.n_features)

    @property
    def dims(self) -> dict[str, dict[str, int]]:
        each = {"subcategory": self.count}
        return {"M": {"input": self.scaling.gain.shape[1] + 1} | each, "w": each, "b": {}}

    @property
    def structure(self) -> Hashable:
        return Subcategories, self.scaling.gain.shape, self.count

    def copied(self, bags: Bags, task: int) -> Copied:
        return self._block(bags, precision_for(bags))

    def held(self, bags: Bags, task: int) -> Copied:
        return self._block(bags, np.float32)

    def walk(self, bags: Bags, task: int) -> Iterator[Block]:
        if is_sparse(bags):
            return (self.held(bags[span], task) for span in spans_of(bags))
        return WithOnes.over(bags, self.scaling[0])

    def _block(self, bags: Bags, dtype: DTypeLike) -> Copied:
        def with_ones(raw: np.ndarray) -> np.ndarray:
            rows = np.ones((len(raw), bags.n_features + 1), dtype=dtype)
            rows[:, :-1] = self.scaling[0].transform(raw)
            return rows

        parts = pieces(smoothed(bags, self.scaling.smoothing))
        return Copied.filled(bags, self.scaling[0], map(with_ones, parts))

    def logits(self, block: Any, p: Named) -> np.ndarray:
        logits = np.empty((len(p["b"]), block.segments.offsets[-1]), block.dtype)
        step = max(_RESPONSES_AT_ONCE // (max(logits.shape[1], block.n_features) * self.count), 4)
        for some in (slice(start, start + step) for start in range(0, len(logits), step)):
            logits[some] = self.tangent(block, {k: v[some] for k, v in p.items()}).logits
        return logits

    def tangent(self, block: Any, p: Named, previous: Any = None) -> "_Tangent":
        unchanged = previous is not None and np.array_equal(previous.M, p["M"])
        t = previous.t if unchanged else _tanh_of_half(block, p["M"])
        half = p["w"] / 2
        logits = (half.astype(t.dtype)[..., None, :] @ t)[..., 0, :]
        # An optimiser needs smooth values at its one point. A sampler's chains stay in float32.
        logits = logits.astype(float if logits.ndim == 1 else t.dtype, copy=False)
        logits += (p["b"] + half.sum(axis=-1))[..., None].astype(logits.dtype)
        return _Tangent(block, p["M"].copy(), p["w"].copy(), t, logits)

    def rounded(self, theta: np.ndarray, layout: Layout) -> np.ndarray:
        """A large first layer keeps `_BITS` of each weight in the user's units, to save small."""
        weights, gain = layout.split(theta)["M"][..., :-1, :], self.scaling.gain[0][:, None]
        for draw in np.ndindex(weights.shape[:2]) if weights.size > MANY_WEIGHTS else ():
            fraction, exponent = np.frexp(weights[draw] * gain)
            coef = np.ldexp(np.round(fraction * 2**_BITS), exponent - _BITS)
            weights[draw] = coef / np.where(gain > 0, gain, 1)
        return theta

    def variables(self, p: Named) -> Labelled:
        weights, bias = p["M"][..., :-1, :].swapaxes(-1, -2), p["M"][..., -1, :]
        coef, intercept = self.scaling[0].to_user_units(weights, bias)
        if coef.size > MANY_WEIGHTS:  # They have been `rounded`, so this is exact.
            coef = coef.astype(np.float32)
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

        return pt.sigmoid(given["X"] @ p["M"].astype(given["X"].dtype)) @ p["w"] + p["b"]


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
        first = self.block.total(self._into_first_layer(slopes).reshape(-1, t.shape[-1]))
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
        inner *= (slopes / -4 - LEAST_SLOPE).astype(inner.dtype)[..., None, :]
        return inner


def _tanh_of_half(block: Block, M: np.ndarray) -> np.ndarray:
    """One product serves all leading axes of `M`. NumPy's tanh is faster than SciPy's expit."""
    columns = (M.mT / 2).astype(block.dtype, order="C")
    t = block.times(columns.reshape(-1, block.n_features))
    return np.tanh(t, out=t).reshape(*columns.shape[:-1], -1)
