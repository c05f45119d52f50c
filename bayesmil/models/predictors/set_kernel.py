"""The normalised set kernel of Gärtner, Flach, Kowalczyk and Smola (2002), on `RBF`'s basis.

A linear logit under mean pooling reads only the mean of ``phi`` over a bag, so each bag is reduced
to that one row. It is scaled to unit length, or a varied bag would count for less than a plain one.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.preprocessing import normalize

from bayesmil.bags import Bags
from bayesmil.data.access import precision_for, spans_of
from bayesmil.data.blocks import Copied
from bayesmil.data.scaling import Scaling
from bayesmil.data.segments import Segments
from bayesmil.data.shards import Shards
from bayesmil.data.sources import InMemory
from bayesmil.data.training import Training
from bayesmil.models.predictors.rbf import RBF, Basis


@dataclass(frozen=True)
class SetKernel(RBF):
    """Its blocks have one row for each bag, so it says nothing of instances. It has no tasks."""

    @classmethod
    def on(cls, basis: Basis, shards: Shards, y: np.ndarray) -> tuple[Self, Training]:
        means = shards.workers[0].map(_means, basis, precision_for(shards.bags))
        rows = shards.bags._with_values(np.concatenate(means)[:, None])
        scaling = replace(Scaling.learn(rows).evened(), coding=shards.scaling.coding)
        source = InMemory(Copied.of(rows, scaling))
        data = Training(shards.bags, y, shards.tasks, [source], basis.names)
        return cls(Scaling.of_tasks([scaling]), basis), data

    def copied(self, bags: Bags, task: int) -> Copied:
        means = _means(bags, self.basis, precision_for(bags))
        return Copied.of(bags._with_values(means[:, None]), self.scaling[task])


def _means(bags: Bags, basis: Basis, dtype: type) -> np.ndarray:
    sums: list[Any] = []
    for span in spans_of(bags, len(basis.landmarks)):
        kernels = basis.kernels(bags[span], 0, dtype)
        if span.stop == span.start + 1:
            sums.append([sum(piece.sum(axis=0, dtype=np.float64) for piece in kernels)])
        else:
            sums.append(Segments(bags.sizes[span]).sum(np.concatenate([*kernels]).T).T)
    return normalize(np.concatenate(sums) @ basis.whitening)
