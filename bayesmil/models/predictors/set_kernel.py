"""The normalised set kernel of Gärtner, Flach, Kowalczyk and Smola (2002), on `RBF`'s basis.

A linear logit under mean pooling reads only the mean of ``phi`` over a bag, so each bag is reduced
to that one row. It is scaled to unit length, or a varied bag would count for less than a plain one.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.preprocessing import normalize

from bayesmil.bags import Bags
from bayesmil.data.access import block_spans, cut
from bayesmil.data.blocks import Copied
from bayesmil.data.sources import open_sources
from bayesmil.data.training import Tasks, Training
from bayesmil.models.predictors.rbf import RBF, Basis

_INSTANCES_AT_ONCE = 10_000


@dataclass(frozen=True)
class SetKernel(RBF):
    """Its blocks have one row for each bag, so it says nothing of instances."""

    @classmethod
    def on(
        cls, basis: Basis, bags: Bags, y: np.ndarray, tasks: Tasks, names: list[str]
    ) -> tuple[Self, Training]:
        rows = _embedded(basis, bags)
        scaling, sources = open_sources(rows, tasks.members(rows), even=True)
        return cls(scaling, basis), Training(bags, y, tasks, sources, names)

    def copied(self, bags: Bags, task: int) -> Copied:
        return Copied.of(_embedded(self.basis, bags), self.scaling[task])


def _embedded(basis: Basis, bags: Bags) -> Bags:
    def sums(some: Bags) -> np.ndarray:
        return np.array(
            [phi.sum(axis=0) for phi in basis.transform(some, np.zeros(len(some), int))]
        )

    parts = [
        sums(bags[span])
        if bags.sizes[span.start] <= _INSTANCES_AT_ONCE
        else sum(map(sums, cut(bags[span], _INSTANCES_AT_ONCE)))
        for span in block_spans(bags.sizes, _INSTANCES_AT_ONCE)
    ]
    return bags._with_values(normalize(np.concatenate(parts))[:, None])
