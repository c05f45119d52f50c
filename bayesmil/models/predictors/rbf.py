"""A basis of RBF functions on landmarks, which makes MIRVM non-linear.

With landmarks ``l_1 ... l_m`` and ``k(x, l) = exp(-|x - l|^2 / (2 length^2))``, an instance
becomes::

    phi(x) = K^(-1/2) [k(x, l_1) ... k(x, l_m)]

where ``K`` is the kernel among the landmarks. Equal precisions on ``phi`` are then Nystrom's
approximation of a Gaussian process, at a cost linear in the instances. The symmetric root keeps
each function centred on its own landmark, so that a weight still names a prototype.

Distances are taken after dividing each feature by its range. Dividing by the standard deviation
would let one rare value of a nearly constant feature put an instance far from everything.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import DTypeLike
from sklearn.metrics.pairwise import euclidean_distances

from bayesmil.bags import Bags
from bayesmil.data.access import pieces, spans_of, stack
from bayesmil.data.blocks import Block, Copied, Mixed
from bayesmil.data.coding import SEVERAL
from bayesmil.data.scaling import Scaling
from bayesmil.data.segments import Segments
from bayesmil.data.shards import Shards
from bayesmil.data.training import Training
from bayesmil.models.maths import LEAST_EXPONENT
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
    emphasis: np.ndarray | None = None
    """A factor on each feature's distances: see `bayesmil.inference.screening`."""

    @classmethod
    def on(
        cls, scaling: Scaling, landmarks: np.ndarray, emphasis: np.ndarray | None = None
    ) -> Self:
        """A basis whose length is the landmarks' median distance."""
        distances = euclidean_distances(landmarks if emphasis is None else landmarks * emphasis)
        apart = distances[distances > 1e-6]
        length = float(np.median(apart)) if apart.size else 1.0
        return cls(scaling, landmarks, length, np.empty(0), emphasis).stretched(1)

    @property
    def names(self) -> list[str]:
        return [f"landmark {k}" for k in range(len(self.landmarks))]

    def stretched(self, factor: float) -> Self:
        """The same landmarks, with the length multiplied by `factor`."""
        basis = replace(self, length=self.length * factor)
        values, vectors = np.linalg.eigh(basis._kernel(self.landmarks))
        return replace(basis, whitening=vectors / np.sqrt(values.clip(0) + _JITTER) @ vectors.T)

    def phi(self, bags: Bags, task: int) -> Iterator[np.ndarray]:
        """The functions' values at one task's instances, a piece at a time."""
        return (kernel @ self.whitening for kernel in self.kernels(bags, task, np.float64))

    def kernels(self, bags: Bags, task: int, dtype: DTypeLike) -> Iterator[np.ndarray]:
        """The same before the `whitening`."""
        for rows in pieces(bags, len(self.landmarks)):
            yield self._kernel(in_range(self.scaling[task], rows, dtype))

    def nearest(self, bags: Bags, tasks: Iterable[int]) -> tuple[np.ndarray, np.ndarray]:
        """For each landmark, the position of the bag with the nearest instance, and that one's."""
        best, found = np.full(len(self.landmarks), -1.0), np.zeros((2, len(self.landmarks)), int)
        for k, task in enumerate(tasks):
            own = np.concatenate([*self.kernels(bags[[k]], task, np.float32)])
            nearer = own.max(axis=0) > best
            found[0, nearer], found[1, nearer] = k, own.argmax(axis=0)[nearer]
            best = np.maximum(best, own.max(axis=0))
        return found[0], found[1]

    def _kernel(self, rows: np.ndarray) -> np.ndarray:
        weights = np.broadcast_to(1.0 if self.emphasis is None else self.emphasis, rows.shape[1:])
        weights = (weights / self.length) ** 2
        exponent = rows @ (self.landmarks * weights).T.astype(rows.dtype)
        exponent -= (np.square(rows) @ (weights / 2).astype(rows.dtype))[:, None]
        exponent -= (self.landmarks**2 @ weights / 2).astype(rows.dtype)
        return np.exp(exponent.clip(LEAST_EXPONENT, 0, out=exponent), out=exponent)


@dataclass(frozen=True)
class RBF(Linear):
    """The linear predictor on ``phi``. `scaling` is that of ``phi``, with one gain for all."""

    basis: Basis

    @classmethod
    def on(cls, basis: Basis, shards: Shards, y: np.ndarray) -> tuple[Self, Training]:
        """The predictor, and the bags as it reads them."""
        width, scalings = held_width(len(basis.landmarks)), list[Scaling]()
        sample = shards.sample(width).bags
        for task, index in enumerate(shards.tasks.members(sample)):
            if scalings and shards.tasks.alike:
                scalings.append(scalings[0])
                continue
            part = sample[index] if len(index) >= SEVERAL and not shards.tasks.alike else sample
            phi = np.concatenate([*basis.phi(part, task)])
            own = Scaling.learn(part._with_values(Segments(part.sizes).split(phi))).evened()
            scalings.append(replace(shards.scaling[task], center=own.center, gain=own.gain))
        predictor = cls(Scaling.of_tasks(scalings), basis)
        return predictor, Training.of(shards, predictor, y, width, basis.names)

    def of_task(self, task: int) -> Self:
        basis = replace(self.basis, scaling=Scaling.of_tasks([self.basis.scaling[task]]))
        return replace(super().of_task(task), basis=basis)

    @property
    def inputs(self) -> Scaling:
        """The basis divides by each feature's range. The landmarks say how many sds that is."""
        sd = self.basis.landmarks.std(axis=0).clip(min=0.1)
        return replace(self.basis.scaling, gain=self.basis.scaling.gain / sd)

    def copied(self, bags: Bags, task: int) -> Copied:
        scaling = self.scaling[task]
        return Copied.filled(bags, scaling, map(scaling.transform, self.basis.phi(bags, task)))

    blocks = Predictor.blocks

    def walk(self, bags: Bags, task: int) -> Iterator[Block]:
        """In float32, so the kernel's values are centred before they are mixed."""
        basis, scaling = self.basis, self.scaling[task]
        center = np.linalg.solve(basis.whitening, scaling.center).astype(np.float32)
        mixing = basis.whitening * scaling.gain
        for span in spans_of(bags, len(center)):
            parts = (
                np.subtract(k, center, out=k) for k in basis.kernels(bags[span], task, np.float32)
            )
            inner = Copied.filled(bags[span], scaling, parts)
            yield Mixed(inner.segments, inner.log_size, inner.design, inner, mixing)


def held_width(n_landmarks: int) -> int:
    """The width by which `is_large` judges a kernel, whose fit holds ``phi`` more than once."""
    return 2 * n_landmarks


def by_range(shards: Shards, sample: Bags) -> Scaling:
    """The scaling under which distances are taken. The ranges are those in `sample`."""
    scaling, members = replace(shards.scaling, coding=None), shards.tasks.members(sample)
    rows = (scaling[task].transform(stack(sample[index])) for task, index in enumerate(members))
    span = np.max([np.ptp(standardised, axis=0) for standardised in rows], axis=0).clip(min=1)
    return replace(scaling, gain=scaling.gain / span)


def in_range(scaling: Scaling, rows: np.ndarray, dtype: DTypeLike = np.float64) -> np.ndarray:
    """No feature counts for more than one range from its mean."""
    scaled = scaling.transform(rows, dtype)
    return scaled.clip(-1, 1, out=scaled)


def from_range(scaling: Scaling, scaled: np.ndarray) -> np.ndarray:
    """The inverse of `in_range`."""
    return scaling.center + scaled / np.where(scaling.varies, scaling.gain, np.inf)
