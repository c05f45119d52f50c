"""A basis of RBF functions on landmark instances, which makes MIRVM non-linear.

With landmarks ``l_1 ... l_m`` and ``k(x, l) = exp(-|x - l|^2 / (2 length^2))``, an instance
becomes::

    phi(x) = K^(-1/2) [k(x, l_1) ... k(x, l_m)]

where ``K`` is the kernel among the landmarks. Equal precisions on ``phi`` are then Nystrom's
approximation of a Gaussian process, at a cost linear in the instances. The symmetric root keeps
each function centred on its own landmark, so that a weight still names a prototype.

Distances are taken after dividing each feature by its range. Dividing by the standard deviation
would let one rare value of a nearly constant feature put an instance far from everything.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from sklearn.metrics.pairwise import euclidean_distances

from bayesmil.bags import Bags
from bayesmil.bags.segments import Segments, stack
from bayesmil.models.scaling import Scaling

_JITTER = 1e-3


@dataclass(frozen=True)
class KernelBasis:
    """A scaling per task; `landmarks` (m, features) and `length` are in the scaled units."""

    scalings: list[Scaling]
    landmarks: np.ndarray
    length: float
    whitening: np.ndarray

    @classmethod
    def learn(cls, bags: Bags, task_of_bag: np.ndarray, most: int) -> tuple[Self, np.ndarray]:
        """A basis whose length is the landmarks' median distance, and their positions in `bags`.

        The landmarks are a fixed random sample in which every bag counts the same.
        """
        tasks = [bags[task_of_bag == t] for t in range(task_of_bag.max() + 1)]
        scalings = [Scaling.learn(task) for task in tasks]
        rows = (s.transform(stack(task)) for s, task in zip(scalings, tasks, strict=True))
        span = np.max([np.ptp(standardised, axis=0) for standardised in rows], axis=0).clip(min=1)
        scalings = [replace(scaling, gain=scaling.gain / span) for scaling in scalings]
        chosen = Segments(bags.sizes).sample(most, np.random.default_rng(0))
        landmarks = _scaled(scalings, bags, task_of_bag)[chosen]
        distances = euclidean_distances(landmarks)
        apart = distances[distances > 1e-6]
        length = float(np.median(apart)) if apart.size else 1.0
        return cls(scalings, landmarks, length, np.empty(0)).stretched(1), chosen

    def stretched(self, factor: float) -> Self:
        """The same landmarks, with the length multiplied by `factor`."""
        basis = replace(self, length=self.length * factor)
        values, vectors = np.linalg.eigh(basis._kernel(self.landmarks))
        return replace(basis, whitening=vectors / np.sqrt(values.clip(0) + _JITTER) @ vectors.T)

    def transform(
        self, bags: Bags, task_of_bag: np.ndarray, names: list[str] | None = None
    ) -> Bags:
        """The same bags with ``phi`` as their features."""
        phi = self._kernel(_scaled(self.scalings, bags, task_of_bag)) @ self.whitening
        arrays = Segments(bags.sizes).split(phi)
        features = Bags(arrays, ids=bags.ids, tasks=bags.tasks, feature_names=names)
        features._cut_from = bags._cut_from
        return features

    def _kernel(self, rows: np.ndarray) -> np.ndarray:
        squared = euclidean_distances(rows, self.landmarks, squared=True)
        return np.exp(squared / (-2 * self.length**2))


def _scaled(scalings: list[Scaling], bags: Bags, task_of_bag: np.ndarray) -> np.ndarray:
    """No feature counts for more than one range from its mean."""
    parts = [scalings[t].transform(bag) for t, bag in zip(task_of_bag, bags, strict=True)]
    return np.concatenate(parts).clip(-1, 1)
