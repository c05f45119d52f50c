"""The posteriors in files of format 1: Gaussians at modes, with each logit linearised there."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from bayesmil.bags import Bags
from bayesmil.data.blocks import Block
from bayesmil.inference.posteriors.average import shifted
from bayesmil.inference.posteriors.draws import Draws, Level
from bayesmil.models.model import BagFunction


class _Moderated(Draws, ABC):
    """Its probabilities are not the means of its draws."""

    def proba(self, bags: Bags, level: Level, logits: np.ndarray | None = None) -> np.ndarray:
        return self._by_task(self._proba, bags, level)

    @abstractmethod
    def _proba(self, block: Block, task: int, level: Level) -> np.ndarray: ...


@dataclass(frozen=True)
class Linearised(_Moderated):
    """One Gaussian: a `mode` (task, parameter), and the covariances ``factor[t]' factor[t]``.

    Pushing Gaussian draws through a noisy-OR would call large bags positive: some instance always
    lands in the far tail, where the true posterior has no mass.
    """

    mode: np.ndarray
    factor: np.ndarray

    @staticmethod
    def stacked(factors: Sequence[np.ndarray]) -> np.ndarray:
        """The tasks' factors as one array, with rows of zeros below the shorter ones."""
        stacked = np.zeros((len(factors), max(map(len, factors)), factors[0].shape[1]))
        for padded, factor in zip(stacked, factors, strict=True):
            padded[: len(factor)] = factor
        return stacked

    def _logits(self, block: Block, task: int, level: Level) -> np.ndarray:
        center, push = _tangent(self.function, block, self.mode[task], level)
        return push(self.of_task(task)) + (center - push(self.mode[task][None]))

    def _proba(self, block: Block, task: int, level: Level) -> np.ndarray:
        center, push = _tangent(self.function, block, self.mode[task], level)
        spread = push(self.factor[task])
        return moderated(center, np.einsum("ij,ij->j", spread, spread))


@dataclass(frozen=True)
class Mixture(_Moderated):
    """An equal mixture of Gaussians, for one task. The draws are split evenly among the `modes`.

    A mode's Gaussian gives the spread of each logit. The mode's logit, times the calibrating
    `slope`, gives the mean probability (the variance is scaled by it too), and the draws are
    shifted to match it. Left centred on the mode's logit they would pull every probability towards
    one half, because the true posterior is skewed away from the decision boundary.
    """

    modes: np.ndarray
    slope: float

    def _logits(self, block: Block, task: int, level: Level) -> np.ndarray:
        parts, shares = [], np.array_split(self.of_task(task), len(self.modes))
        for mode, draws in zip(self.modes, shares, strict=True):
            center, push = _tangent(self.function, block, mode, level)
            parts.append(shifted(self.slope**0.5 * push(draws - mode), self.slope * center))
        return np.concatenate(parts)

    def _proba(self, block: Block, task: int, level: Level) -> np.ndarray:
        centers = [_tangent(self.function, block, mode, level)[0] for mode in self.modes]
        return expit(self.slope * np.array(centers)).mean(axis=0)


def _tangent(
    function: BagFunction, block: Block, mode: np.ndarray, level: Level
) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """The logits at `mode`, and how steps of shape (steps, parameters) move them."""
    at = function.at(block, mode)
    if level == "bag":
        return at.values, lambda steps: steps @ at.jacobian.T
    return at.tangent.logits, lambda steps: at.tangent.push(function.layout.split(steps))


def moderated(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """The mean of ``sigmoid(z)`` for Gaussian ``z``, by MacKay's probit approximation."""
    return expit(mean / np.sqrt(1 + np.pi / 8 * variance))
