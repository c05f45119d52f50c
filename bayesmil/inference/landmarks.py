"""Choose a kernel's landmarks, and its length scale by evidence."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesmil.bags import Bags
from bayesmil.data.access import dense, instances, stack
from bayesmil.data.segments import Segments
from bayesmil.data.training import Tasks, Training, bag_labels
from bayesmil.inference.evidence import ROUGH
from bayesmil.inference.starts import best_mode
from bayesmil.models.model import Model
from bayesmil.models.predictors.rbf import RBF, Basis
from bayesmil.models.priors.shrinkage import Shrinkage

_LENGTH_SCALES = {0.4: 0.0, 0.2: -3.0, 0.8: -3.0}
"""Candidates, as multiples of the median distance between landmarks, and their log priors."""


@dataclass(frozen=True)
class Landmarks:
    """Training instances, each known by its bag (`owners`) and its position `within` that bag."""

    bags: Bags
    tasks: Tasks
    basis: Basis
    owners: np.ndarray
    within: np.ndarray

    @classmethod
    def among(cls, bags: Bags, tasks: Tasks, most: int) -> Self:
        basis, chosen = Basis.learn(bags, tasks, most)
        return cls(bags, tasks, basis, *Segments(bags.sizes).locate(chosen))

    @property
    def values(self) -> np.ndarray:
        """In the user's units."""
        return dense(stack(instances(self.bags, self.owners, self.within)))

    @property
    def origins(self) -> dict[str, np.ndarray]:
        """The columns that name each landmark."""
        origins = {"bag": self.bags.ids[self.owners]}
        if self.tasks.names is not None:
            origins["bag_task"] = self.tasks.names[self.tasks.index(self.bags)[self.owners]]
        return origins | {"instance": self.within}

    def predictor(self, length_scale: float, y: np.ndarray) -> tuple[RBF, Training]:
        """The predictor of this width, and the bags as it reads them."""
        bags = bag_labels(self.bags)[self.owners]
        names = [f"{bag}:{j}" for bag, j in zip(bags, self.within, strict=True)]
        return RBF.on(self.basis.stretched(length_scale), self.bags, y, self.tasks, names)

    def best_length_scale(self, y: np.ndarray, quick: Callable[[RBF], Model[Shrinkage]]) -> float:
        """That of greatest evidence under the model that `quick` makes around each predictor."""

        def score(candidate: float) -> float:
            predictor, data = self.predictor(candidate, y)
            mode = best_mode(quick(predictor), data, **ROUGH)
            return mode.log_evidence + _LENGTH_SCALES[candidate]

        return max(_LENGTH_SCALES, key=score)
