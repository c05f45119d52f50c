"""What every posterior offers, and the plain kind: draws that are pushed through the model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Protocol

import numpy as np
from scipy.special import expit

from bayesmil.bags import Bags
from bayesmil.bags.container import Whole
from bayesmil.data.access import cut
from bayesmil.data.blocks import Block
from bayesmil.data.scaling import Scaling
from bayesmil.data.segments import Segments
from bayesmil.data.tasks import Tasks
from bayesmil.models.model import BagFunction
from bayesmil.models.poolings.focused import Focused
from bayesmil.models.poolings.generalised_mean import GeneralisedMean
from bayesmil.models.poolings.noisy_or import NoisyOr

_OF_PROBA = NoisyOr, GeneralisedMean
type Level = Literal["bag", "instance"]


class Posterior(Protocol):
    """Instances are stacked bag after bag."""

    @property
    def shape(self) -> tuple[int, int]:
        """(chains, draws)."""

    @property
    def inputs(self) -> tuple[Scaling, Tasks]:
        """The training data's mean and spread, by task."""

    def logits(self, bags: Bags, level: Level) -> np.ndarray:
        """Draws of the instances' logits or the bags' values, shape (chains * draws, units)."""

    def proba(self, bags: Bags, level: Level, logits: np.ndarray | None = None) -> np.ndarray:
        """The posterior mean of their sigmoids, shape (units,). Given `logits` may save work."""


@dataclass(frozen=True)
class Draws:
    """`theta` has shape (chain, draw, task, parameter). A point estimate is one draw."""

    function: BagFunction
    tasks: Tasks
    theta: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return self.theta.shape[0], self.theta.shape[1]

    @property
    def inputs(self) -> tuple[Scaling, Tasks]:
        return self.function.predictor.inputs, Tasks() if self.tasks.alike else self.tasks

    @property
    def focus(self) -> np.ndarray:
        """Each task's posterior mean."""
        focus = self.function.pooling.focus(self.function.layout.split(self.theta))
        return np.broadcast_to(focus, self.theta.shape[:3]).mean(axis=(0, 1), dtype=float)

    def logits(self, bags: Bags, level: Level) -> np.ndarray:
        logits = self._by_task(self._logits, bags, level)
        if bags._cut_from is not None and self._shows_focus:
            logits += self._towards_whole(bags._cut_from, logits)
        return logits

    def proba(self, bags: Bags, level: Level, logits: np.ndarray | None = None) -> np.ndarray:
        return expit(self.logits(bags, level) if logits is None else logits).mean(axis=0)

    def of_task(self, task: int) -> np.ndarray:
        """Shape (chains * draws, parameters). The task -1 is a new one."""
        if task < 0:
            return self._of_a_new_task
        return self.theta[:, :, task].reshape(-1, self.theta.shape[-1]).astype(float, copy=False)

    @cached_property
    def _of_a_new_task(self) -> np.ndarray:
        """In each draw it is Gaussian, with the mean of the ``T`` known tasks, and their covariance
        times ``1 + 1 / T``, which allows for the error of that mean."""
        theta = self.theta.reshape(-1, *self.theta.shape[2:])
        z, count = np.random.default_rng(0).standard_normal(theta.shape[:2]), theta.shape[1]
        z = (z - z.mean(axis=1, keepdims=True)) * np.sqrt((1 + 1 / count) / (count - 1))
        return np.einsum("dt,dtp->dp", 1 / count + z, theta)

    def _logits(self, block: Block, task: int, level: Level) -> np.ndarray:
        of_instances = self.function.focused if self._shows_focus else self.function.instance_logits
        push = self.function.values if level == "bag" else of_instances
        return push(block, self.of_task(task)).astype(np.float64, copy=False)

    @property
    def _shows_focus(self) -> bool:
        """Instances' probabilities must make up their bag's. Other values are their own."""
        pooling = self.function.pooling
        return isinstance(pooling, Focused) and isinstance(pooling.inner, _OF_PROBA)

    def _towards_whole(self, whole: Whole, logits: np.ndarray) -> np.ndarray:
        """From the `logits` of a piece, focused on its own mean, to those focused on its bag's."""
        function, (task,) = self.function, self.tasks.index(whole.bag, or_new=True)
        draws = self.of_task(task)
        if id(self) not in whole.found:
            blocks = (function.predictor.copied(p, task) for p in cut(whole.bag, logits.shape[1]))
            sums = (function.instance_logits(b, draws).sum(axis=1, dtype=float) for b in blocks)
            whole.found[id(self)] = np.c_[sum(sums) / whole.bag.sizes[0]]
        rest = 1 - function.pooling.focus(function.layout.split(draws))[..., None]
        return rest * (whole.found[id(self)] - logits.mean(axis=1, keepdims=True))

    def _by_task(
        self, predict: Callable[[Block, int, Level], np.ndarray], bags: Bags, level: Level
    ) -> np.ndarray:
        """Predict each bag with the parameters of its own task."""
        task_of_bag = self.tasks.index(bags, or_new=True)
        parts = [
            predict(block, task, level)
            for task in np.unique(task_of_bag)
            for block in self.function.predictor.blocks(bags[task_of_bag == task], task)
        ]
        if len(parts) == 1:
            return parts[0]
        owner = task_of_bag if level == "bag" else Segments(bags.sizes).spread(task_of_bag)
        return np.concatenate(parts, axis=-1)[..., np.argsort(np.argsort(owner, kind="stable"))]
