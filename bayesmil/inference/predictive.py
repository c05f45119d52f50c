"""What every posterior offers: the probabilities of new bags and instances, and their draws."""

from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np
from scipy.special import expit, logit

from bayesmil.bags import Bags
from bayesmil.bags.matrices import listing
from bayesmil.bags.segments import Segments, is_large
from bayesmil.models import streaming
from bayesmil.models.kernel import KernelBasis
from bayesmil.models.noisy_or import Design
from bayesmil.models.scaling import Scaling

type Level = Literal["bag", "instance"]


class Predictive(Protocol):
    """A posterior, seen through its predictions. Instances are stacked bag after bag."""

    @property
    def shape(self) -> tuple[int, int]:
        """(chains, draws)."""

    def logits(self, bags: Bags, level: Level) -> np.ndarray:
        """Posterior draws of the logits, shape (chains * draws, bags or instances)."""

    def proba(self, bags: Bags, level: Level) -> np.ndarray:
        """The posterior mean of the probabilities, shape (bags or instances,)."""


def moderated(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """The mean of ``sigmoid(z)`` for Gaussian ``z``, by MacKay's probit approximation."""
    return expit(mean / np.sqrt(1 + np.pi / 8 * variance))


def shifted(draws: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Shift each column of logits until its mean probability is ``sigmoid(target)``."""
    # Work below one half, where probabilities keep their precision.
    side, goal = np.where(target > 0, -1, 1), -np.abs(target)
    draws = side * (draws - draws.mean(axis=0))
    spread = draws.std(axis=0)
    draws += goal * np.sqrt(1 + np.pi / 8 * spread**2)
    for _ in range(4):
        proba = expit(draws)
        mean = proba.mean(axis=0).clip(1e-300, 1 - 1e-15)
        slope = (proba * (1 - proba)).mean(axis=0) / (mean * (1 - mean))
        draws += (goal - logit(mean)) / np.maximum(slope, 1 / (1 + spread))
    return side * draws


def left_out_logits(
    logits: np.ndarray, variance: np.ndarray, slopes: np.ndarray, curvature: np.ndarray
) -> np.ndarray:
    """Each training bag's logit after one Newton step that takes the bag out of the fit.

    `variance` is the logit's posterior variance; `slopes` and `curvature` are its loss's.
    """
    return logits + slopes * variance / (1 - curvature * variance).clip(min=1e-6)


class Sampled:
    """A `Predictive` that holds `draws` of shape (chains, draws, parameters)."""

    draws: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return self.draws.shape[0], self.draws.shape[1]

    def logits(self, bags: Bags, level: Level) -> np.ndarray:
        raise NotImplementedError

    def proba(self, bags: Bags, level: Level) -> np.ndarray:
        return expit(self.logits(bags, level)).mean(axis=0)


@dataclass(frozen=True)
class SampledNoisyOr(Sampled):
    """One task's posterior as draws of shape (chains, draws, parameters)."""

    scaling: Scaling
    draws: np.ndarray

    def logits(self, bags: Bags, level: Level) -> np.ndarray:
        design, theta = Design(bags, self.scaling), self.draws.reshape(-1, self.draws.shape[-1])
        return design.bag_logits(theta) if level == "bag" else design.instance_logits(theta)


@dataclass(frozen=True)
class GaussianNoisyOr(Sampled):
    """One task's Laplace posterior: the `mode`, the covariance ``factor' factor``, and draws.

    The bag logit is linearised at the mode, as it was in the fit. Pushing Gaussian draws through
    the noisy-OR itself would call large bags positive: some instance always lands in the far tail,
    where the true posterior has no mass.
    """

    scaling: Scaling
    mode: np.ndarray
    factor: np.ndarray
    draws: np.ndarray

    def _linearise(self, bags: Bags, level: Level) -> tuple[np.ndarray, np.ndarray]:
        if level == "bag" and is_large(bags, share=0.25):
            return streaming.linearise(bags, self.scaling, self.mode, in_float64=True)
        design = Design(bags, self.scaling)
        if level == "bag":
            return design.linearise(self.mode)
        return design.instance_logits(self.mode), design.rows

    def logits(self, bags: Bags, level: Level) -> np.ndarray:
        center, jacobian = self._linearise(bags, level)
        return self.draws[0] @ jacobian.T + (center - jacobian @ self.mode)

    def proba(self, bags: Bags, level: Level) -> np.ndarray:
        center, jacobian = self._linearise(bags, level)
        spread = jacobian @ self.factor.T
        return moderated(center, np.einsum("ij,ij->i", spread, spread))


@dataclass(frozen=True)
class ByTask:
    """Predict each bag with the posterior of its own task."""

    names: np.ndarray
    members: list[Predictive]

    @property
    def shape(self) -> tuple[int, int]:
        return self.members[0].shape

    def logits(self, bags: Bags, level: Level) -> np.ndarray:
        return self._route("logits", bags, level, (self.shape[0] * self.shape[1],))

    def proba(self, bags: Bags, level: Level) -> np.ndarray:
        return self._route("proba", bags, level, ())

    def _route(self, method: str, bags: Bags, level: Level, lead: tuple[int, ...]) -> np.ndarray:
        task_of_bag = task_index(bags, self.names)
        owner = task_of_bag if level == "bag" else Segments(bags.sizes).spread(task_of_bag)
        out = np.empty((*lead, len(owner)))
        for task in np.unique(task_of_bag):
            predict = getattr(self.members[task], method)
            out[..., owner == task] = predict(bags[task_of_bag == task], level)
        return out


@dataclass(frozen=True)
class OnBasis:
    """A linear posterior over the functions of a kernel basis."""

    basis: KernelBasis
    task_names: np.ndarray | None
    linear: Predictive

    @property
    def shape(self) -> tuple[int, int]:
        return self.linear.shape

    def logits(self, bags: Bags, level: Level) -> np.ndarray:
        return self.linear.logits(self._features(bags), level)

    def proba(self, bags: Bags, level: Level) -> np.ndarray:
        return self.linear.proba(self._features(bags), level)

    def _features(self, bags: Bags) -> Bags:
        return self.basis.transform(bags, task_index(bags, self.task_names))


def task_index(bags: Bags, names: np.ndarray | None) -> np.ndarray:
    """The position of each bag's task in `names`. Tasks match by value, or as text."""
    if names is None or (bags.tasks is None and len(names) == 1):
        return np.zeros(len(bags), dtype=int)
    if bags.tasks is None:
        raise ValueError(
            f"Each bag needs its task: pass Bags(..., tasks=...). "
            f"The known tasks are {listing(names, 50)}."
        )
    position = {key: k for k, name in enumerate(names.tolist()) for key in (name, str(name))}
    index = np.array([position.get(t, position.get(str(t), -1)) for t in bags.tasks.tolist()])
    if (unknown := index < 0).any():
        raise ValueError(
            f"Bag {listing(bags.ids[unknown][:1])} has the unknown task "
            f"{listing(bags.tasks[unknown][:1])}. The known tasks are {listing(names, 50)}."
        )
    return index
