"""What every posterior offers, and the plain kind: draws that are pushed through the model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal, Protocol

import numpy as np
from scipy.special import expit

from bayesmil.bags import Bags
from bayesmil.data.blocks import Block
from bayesmil.data.scaling import Scaling
from bayesmil.data.segments import Segments
from bayesmil.data.tasks import Tasks
from bayesmil.models.model import BagFunction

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

    mean_of_draws: ClassVar[bool] = True

    @property
    def shape(self) -> tuple[int, int]:
        return self.theta.shape[0], self.theta.shape[1]

    @property
    def inputs(self) -> tuple[Scaling, Tasks]:
        return self.function.predictor.inputs, self.tasks

    def logits(self, bags: Bags, level: Level) -> np.ndarray:
        return self._by_task(self._logits, bags, level)

    def proba(self, bags: Bags, level: Level, logits: np.ndarray | None = None) -> np.ndarray:
        if logits is not None and self.mean_of_draws:
            return expit(logits).mean(axis=0)
        return self._by_task(self._proba, bags, level)

    def of_task(self, task: int) -> np.ndarray:
        """Shape (chains * draws, parameters)."""
        return self.theta[:, :, task].reshape(-1, self.theta.shape[-1]).astype(float, copy=False)

    def _logits(self, block: Block, task: int, level: Level) -> np.ndarray:
        push = self.function.values if level == "bag" else self.function.instance_logits
        return push(block, self.of_task(task)).astype(np.float64, copy=False)

    def _proba(self, block: Block, task: int, level: Level) -> np.ndarray:
        return expit(self._logits(block, task, level)).mean(axis=0)

    def _by_task(
        self, predict: Callable[[Block, int, Level], np.ndarray], bags: Bags, level: Level
    ) -> np.ndarray:
        """Predict each bag with the parameters of its own task."""
        task_of_bag = self.tasks.index(bags)
        parts = [
            predict(block, task, level)
            for task in np.unique(task_of_bag)
            for block in self.function.predictor.blocks(bags[task_of_bag == task], task)
        ]
        if len(parts) == 1:
            return parts[0]
        owner = task_of_bag if level == "bag" else Segments(bags.sizes).spread(task_of_bag)
        return np.concatenate(parts, axis=-1)[..., np.argsort(np.argsort(owner, kind="stable"))]
