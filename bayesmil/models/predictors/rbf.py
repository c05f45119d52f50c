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
from bayesmil.data.access import stack
from bayesmil.data.blocks import Copied
from bayesmil.data.memory import require_memory
from bayesmil.data.scaling import Scaling
from bayesmil.data.segments import Segments
from bayesmil.data.sources import open_sources
from bayesmil.data.training import Tasks, Training
from bayesmil.models.parts import Predictor
from bayesmil.models.predictors.linear import Linear

_JITTER = 1e-3
"""Added to the kernel's eigenvalues, so that landmarks that nearly coincide do no harm."""


@dataclass(frozen=True)
class Basis:
    """`scaling` has a row per task; `landmarks` (m, features) and `length` are in its units."""

    scaling: Scaling
    landmarks: np.ndarray
    length: float
    whitening: np.ndarray

    @classmethod
    def on(cls, scaling: Scaling, landmarks: np.ndarray) -> Self:
        """A basis whose length is the landmarks' median distance."""
        distances = euclidean_distances(landmarks)
        apart = distances[distances > 1e-6]
        length = float(np.median(apart)) if apart.size else 1.0
        return cls(scaling, landmarks, length, np.empty(0)).stretched(1)

    def landmarks_for(self, bags: Bags) -> np.ndarray:
        """The same places among another task's bags, in their units."""
        scaling = by_range(bags, Tasks())[0][0]
        return scaling.center + self.landmarks / np.where(scaling.varies, scaling.gain, np.inf)

    def stretched(self, factor: float) -> Self:
        """The same landmarks, with the length multiplied by `factor`."""
        basis = replace(self, length=self.length * factor)
        values, vectors = np.linalg.eigh(basis._kernel(self.landmarks))
        return replace(basis, whitening=vectors / np.sqrt(values.clip(0) + _JITTER) @ vectors.T)

    def transform(self, bags: Bags, task_of_bag: np.ndarray) -> Bags:
        """The same bags with ``phi`` as their features."""
        phi = self._kernel(_scaled(self.scaling, bags, task_of_bag)) @ self.whitening
        features = bags._with_values(Segments(bags.sizes).split(phi))
        features._cut_from = bags._cut_from
        return features

    def _kernel(self, rows: np.ndarray) -> np.ndarray:
        squared = euclidean_distances(rows, self.landmarks, squared=True)
        return np.exp(squared / (-2 * self.length**2))


@dataclass(frozen=True)
class RBF(Linear):
    """The linear predictor on ``phi``. `scaling` is that of ``phi``, with one gain for all."""

    basis: Basis

    @classmethod
    def on(
        cls, basis: Basis, bags: Bags, y: np.ndarray, tasks: Tasks, names: list[str]
    ) -> tuple[Self, Training]:
        """The predictor, and the bags as it reads them. `names` are the landmarks'."""
        phi = basis.transform(bags, tasks.index(bags))
        scaling, sources = open_sources(phi, tasks.members(bags), even=True)
        return cls(scaling, basis), Training(bags, y, tasks, sources, names)

    def of_task(self, task: int) -> Self:
        basis = replace(self.basis, scaling=Scaling.of_tasks([self.basis.scaling[task]]))
        return replace(super().of_task(task), basis=basis)

    @property
    def inputs(self) -> Scaling:
        """The basis divides by each feature's range. The landmarks say how many sds that is."""
        sd = self.basis.landmarks.std(axis=0).clip(min=0.1)
        return replace(self.basis.scaling, gain=self.basis.scaling.gain / sd)

    def copied(self, bags: Bags, task: int) -> Copied:
        return super().copied(self.basis.transform(bags, np.full(len(bags), task)), task)

    blocks = Predictor.blocks


def by_range(bags: Bags, tasks: Tasks) -> tuple[Scaling, np.ndarray]:
    """The scaling under which distances are taken, and all instances under it."""
    parts = [bags[index] for index in tasks.members(bags)]
    scaling = Scaling.of_tasks([Scaling.learn(part) for part in parts])
    rows = (scaling[task].transform(stack(part)) for task, part in enumerate(parts))
    span = np.max([np.ptp(standardised, axis=0) for standardised in rows], axis=0).clip(min=1)
    scaling = replace(scaling, gain=scaling.gain / span)
    return scaling, _scaled(scaling, bags, tasks.index(bags))


def check_kernel_memory(bags: Bags, n_landmarks: int) -> None:
    """The basis is computed for all training instances at once."""
    n_instances = int(bags.sizes.sum())
    require_memory(
        n_instances * (3 * bags.n_features + 6 * min(n_landmarks, n_instances)),
        f"A kernel on {n_instances:,} instances",
        'Use MIRVM(kernel="linear"), which streams the data, or fewer instances or landmarks.',
    )


def _scaled(scaling: Scaling, bags: Bags, task_of_bag: np.ndarray) -> np.ndarray:
    """No feature counts for more than one range from its mean."""
    parts = [scaling[t].transform(bag) for t, bag in zip(task_of_bag, bags, strict=True)]
    return np.concatenate(parts).clip(-1, 1)
