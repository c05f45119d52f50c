"""SCC-MIL's network (Manivannan et al. 2017, equations 1 to 3).

With K sub-categories, on standardised features::

    q_ijk = sigmoid(mu_k' [x_ij, 1]),        z_ij = w' q_ij + b

``M = [mu_1 ... mu_K]`` has shape (features + 1, K). Its blocks are `Copied`, and end in a column of
ones. In a fit they are float32, which halves its time.
"""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from bayesmil.bags import Bags
from bayesmil.data.access import stack
from bayesmil.data.blocks import Copied
from bayesmil.data.scaling import Scaling
from bayesmil.data.segments import Segments
from bayesmil.data.sources import InMemory
from bayesmil.data.training import Tasks, Training
from bayesmil.models.layout import Labelled, Named
from bayesmil.models.parts import Predictor, Tensors

_RESPONSES_AT_ONCE = 1_000_000
"""Draws are taken a few at a time, so that memory does not grow with their number."""


@dataclass(frozen=True)
class Subcategories(Predictor):
    """`scaling` has one row, since the model has no tasks."""

    scaling: Scaling
    count: int

    identified = False

    @classmethod
    def learn(cls, bags: Bags, y: np.ndarray, count: int) -> tuple[Self, Training]:
        """The predictor for these bags, and the bags as it reads them."""
        predictor = cls(Scaling.of_tasks([Scaling.learn(bags)]), count)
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
        return Copied(Segments(bags.sizes), np.log(bags.sizes) - self.scaling.log_size, rows)

    def logits(self, block: Any, p: Named) -> np.ndarray:
        rows = block.rows
        logits = np.empty((len(p["b"]), len(rows)))
        step = max(1, _RESPONSES_AT_ONCE // (max(rows.shape) * self.count))
        for some in (slice(start, start + step) for start in range(0, len(logits), step)):
            w = p["w"][some]
            q = _responses(rows, np.hstack(list(p["M"][some]))).reshape(len(rows), *w.shape)
            logits[some] = np.einsum("isk,sk->si", q, w) + p["b"][some, None]
        return logits

    def tangent(self, block: Any, p: Named, previous: Any = None) -> "_Tangent":
        unchanged = previous is not None and np.array_equal(previous.M, p["M"])
        q = previous.responses if unchanged else _responses(block.rows, p["M"])
        logits = (q @ p["w"].astype(q.dtype)).astype(float) + p["b"]
        return _Tangent(block, p["M"].copy(), p["w"].copy(), q, logits)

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
    block: Copied
    M: np.ndarray
    w: np.ndarray
    responses: np.ndarray
    logits: np.ndarray

    def pull_back(self, slopes: np.ndarray, names: Collection[str]) -> Named:
        second = {"w": slopes.astype(self.responses.dtype) @ self.responses, "b": slopes.sum()}
        if "M" not in names:
            return second
        return {"M": (self.block.rows.T @ self._into_first_layer(slopes)) * self.w} | second

    def by_bag(self, slopes: np.ndarray) -> Mapping[str, np.ndarray]:
        segments, rows, inner = self.block.segments, self.block.rows, self._into_first_layer(slopes)
        M = np.array([rows[a:b].T @ inner[a:b] for a, b in pairwise(segments.offsets)]) * self.w
        w, b = segments.weighted_rows(slopes, self.responses), segments.sum(slopes)
        return {"M": M.reshape(len(M), -1), "w": w, "b": b[:, None]}

    def push(self, steps: Named) -> np.ndarray:
        changes = steps["w"] @ self.responses.T + steps["b"][:, None]
        slopes = self.responses * (1 - self.responses) * self.w
        for k in range(slopes.shape[1]):
            changes += self.block.times(steps["M"][..., k]) * slopes[:, k]
        return changes

    def _into_first_layer(self, slopes: np.ndarray) -> np.ndarray:
        inner = self.responses * (1 - self.responses)
        inner *= slopes.astype(inner.dtype)[:, None]
        return inner


def _responses(rows: np.ndarray, M: np.ndarray) -> np.ndarray:
    """``q``, shape (instances, columns of M). NumPy's tanh is faster than SciPy's expit."""
    q = rows @ (M / 2).astype(rows.dtype)
    np.tanh(q, out=q)
    q += 1
    q /= 2
    return q
