"""Some bags' labels, as a likelihood reads them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Labels:
    """For each bag: its label `y`, what multiplies its log density, and its group's number."""

    y: np.ndarray
    weights: np.ndarray
    groups: np.ndarray

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, bags: np.ndarray | slice) -> Self:
        return type(self)(self.y[bags], self.weights[bags], self.groups[bags])

    @cached_property
    def group_of(self) -> np.ndarray:
        """`groups`, numbered without gaps."""
        return np.unique(self.groups, return_inverse=True)[1]

    def totals(self, values: np.ndarray) -> np.ndarray:
        """Weighted sums: from (..., bags) to (..., groups)."""
        order, starts = self._runs
        return np.add.reduceat((values * self.weights).take(order, axis=-1), starts, axis=-1)

    @cached_property
    def _runs(self) -> tuple[np.ndarray, np.ndarray]:
        sizes = np.bincount(self.group_of)
        return np.argsort(self.group_of, kind="stable"), sizes.cumsum() - sizes
