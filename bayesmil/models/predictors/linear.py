"""A linear logit, with a term for the size ``K_i`` of the instance's bag.

On standardised features::

    z_ij = w'x_ij + b + c (log K_i - mean log K)

Raykar et al. (2008) have no ``c``.
"""

from collections.abc import Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bayesmil.bags import Bags
from bayesmil.bags.matrices import Matrix
from bayesmil.data.access import is_large
from bayesmil.data.blocks import Block, Copied
from bayesmil.data.in_place import InPlace
from bayesmil.data.scaling import Scaling
from bayesmil.data.shards import Shards
from bayesmil.data.training import Training
from bayesmil.models.layout import Labelled, Named
from bayesmil.models.parts import Predictor, Tensors


@dataclass(frozen=True)
class Linear(Predictor):
    """`scaling` has a row for each task."""

    scaling: Scaling

    @classmethod
    def learn(cls, shards: Shards, y: np.ndarray) -> tuple[Self, Training]:
        """The predictor for these bags, and the bags as it reads them."""
        predictor = cls(shards.scaling)
        return predictor, Training.of(shards, predictor, y)

    def of_task(self, task: int) -> Self:
        """For `Training.of_task`."""
        return replace(self, scaling=Scaling.of_tasks([self.scaling[task]]))

    @property
    def dims(self) -> dict[str, dict[str, int]]:
        return {"w": {"feature": self.scaling.gain.shape[1]}, "b": {}, "c": {}}

    @property
    def structure(self) -> Hashable:
        return Linear, self.scaling.gain.shape

    def copied(self, bags: Bags, task: int) -> Copied:
        return Copied.of(bags, self.scaling[task])

    def blocks(self, bags: Bags, task: int) -> Iterator[Block]:
        # Small bags come many at a time, and are quickest copied. A large one comes alone.
        if is_large(bags, share=0.25):
            return InPlace.over(bags, self.scaling[task], in_float64=True)
        return super().blocks(bags, task)

    def walk(self, bags: Bags, task: int) -> Iterator[Block]:
        return InPlace.over(bags, self.scaling[task])

    def logits(self, block: Block, p: Named) -> np.ndarray:
        return _logits(block, p)

    def tangent(self, block: Block, p: Named, previous: Any = None) -> "LinearTangent":
        return LinearTangent(block, _logits(block, p))

    def variables(self, p: Named) -> Labelled:
        coef, intercept = self.scaling.to_user_units(p["w"], p["b"])
        return {
            "coef": (("feature",), coef),
            "intercept": ((), intercept),
            "bag_size_coef": ((), p["c"].copy()),
        }

    def graph_data(self, data: Training) -> Labelled:
        """Constant features are left out of "X", which holds the columns "varying"."""
        blocks = [source.whole for source in data.sources]
        varying = np.flatnonzero(self.scaling.varies.any(axis=0))
        rows = np.ascontiguousarray(np.concatenate([block.columns(varying) for block in blocks]))
        log_sizes = [block.segments.spread(block.log_size) for block in blocks]
        return {
            "X": (("instance", "varying_feature"), rows),
            "varying": ((), varying.astype(np.int32)),
            "log_size": (("instance",), np.concatenate(log_sizes)),
            "task_start": ((), np.cumsum([0, *map(len, log_sizes)]).astype(np.int32)),
        }

    def graph(self, p: Tensors, given: Tensors) -> Any:
        import pytensor.tensor as pt

        X, log_size, start = given["X"], given["log_size"], given["task_start"]
        w, b, c = p["w"][..., given["varying"]].astype(X.dtype), p["b"], p["c"]
        if w.ndim == 1:
            return X @ w + b + c * log_size
        spans = enumerate(slice(start[t], start[t + 1]) for t in range(len(self.scaling.gain)))
        return pt.concatenate([X[s] @ w[t] + b[t] + c[t] * log_size[s] for t, s in spans])


@dataclass
class LinearTangent:
    block: Block
    logits: np.ndarray

    def pull_back(self, slopes: np.ndarray, names: Collection[str]) -> Named:
        mass = self.block.segments.sum(slopes)
        return {"w": self.block.total(slopes), "b": mass.sum(-1), "c": mass @ self.block.log_size}

    def by_bag(self, slopes: np.ndarray) -> Mapping[str, Matrix]:
        mass = self.block.segments.sum(slopes)[:, None]
        return {"w": self.block.sums(slopes), "b": mass, "c": mass * self.block.log_size[:, None]}

    def push(self, steps: Named) -> np.ndarray:
        return _logits(self.block, steps)

    def rows(self, free: np.ndarray) -> np.ndarray:
        """Each instance's logit's derivatives in the parameters at the sorted positions `free`."""
        block, width = self.block, self.block.n_features
        last = block.segments.spread(block.by_bag).T
        return np.hstack([block.columns(free[free < width]), last[:, free[free >= width] - width]])


def _logits(block: Block, p: Named) -> np.ndarray:
    """In the block's precision, in which a pooling's exponentials are then taken."""
    logits, offsets = block.times(p["w"]), p["b"][..., None] + p["c"][..., None] * block.log_size
    logits += block.segments.spread(offsets.astype(logits.dtype, copy=False))
    return logits.astype(block.dtype, copy=False)
