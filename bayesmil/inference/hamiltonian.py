"""Hamiltonian Monte Carlo for a few chains at once. Every array leads with the chain."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from bayesmil.data.blocks import Block
from bayesmil.data.training import Training
from bayesmil.inference.metric import LowRank, Metric
from bayesmil.models.priors.shrinkage import ratio

_ACCEPTANCE = 0.75
_LENGTH = 3.0
"""A Gaussian needs a quarter turn, pi / 2, but a posterior is flatter where bags are well apart."""
_VISITS = 4
"""The curvature is averaged over this many states of each chain, this many sweeps apart."""


class State(NamedTuple):
    """The offsets `u`, with the bags' values there, and the log-likelihood and its gradient."""

    u: np.ndarray
    values: np.ndarray
    log_likelihood: np.ndarray
    gradient: np.ndarray

    def accepting(self, other: "State", accepted: np.ndarray) -> "State":
        """`other` in the chains that `accepted` it."""
        pairs = zip(other, self, strict=True)
        return State(*(np.where(accepted, new.T, old.T).T for new, old in pairs))


@dataclass
class StepSize:
    """Moves towards a good rate of acceptance, when told of each step's (Robbins and Monro)."""

    value: float
    _count: int = 0

    def learn(self, rate: np.ndarray) -> None:
        self._count += 1
        self.value *= np.exp((rate.mean() - _ACCEPTANCE) * 2 / np.sqrt(self._count))

    def restart(self) -> None:
        self._count = min(self._count, 10)


def acceptance(log_odds: np.ndarray) -> np.ndarray:
    """Metropolis's probability. A NaN is a rejection."""
    return np.exp(np.minimum(np.nan_to_num(log_odds, nan=-np.inf), 0))


def coarse(values: np.ndarray) -> np.ndarray:
    """A few bits of each value, so that a search's rounding does not reach chains started there."""
    fraction, exponent = np.frexp(values)
    return np.ldexp(np.round(16 * fraction) / 16, exponent)


class Chains(ABC):
    """Chains over offsets ``u`` (1 + tasks, parameters), whose prior is Normal(0, `variance`).

    They share a step size and the likelihood's curvature, which both are learned in `warm_up` only.
    """

    warm_up_sweeps: ClassVar[int] = 80
    most_steps: ClassVar[int] = 6
    """In a trajectory. It bounds the time."""

    def __init__(self, start: np.ndarray, rng: np.random.Generator) -> None:
        self.rng, self.state, self._size = rng, self.evaluate(start), StepSize(0.2)
        self._curvature = self.curvature_at(start[:1], self.variance[0])

    @property
    @abstractmethod
    def variance(self) -> np.ndarray:
        """By chain."""

    @abstractmethod
    def evaluate(self, u: np.ndarray) -> State:
        """One pass over the instances."""

    @abstractmethod
    def curvature_at(self, visited: np.ndarray, variance: np.ndarray) -> LowRank:
        """The likelihood's, averaged over some `visited` offsets."""

    @abstractmethod
    def most_sweeps(self, data: Training) -> int:
        """Where a run for the usual number of draws stops, even if it has not settled."""

    @abstractmethod
    def record(self) -> dict[str, np.ndarray]:
        """The current values of the variables of the model's graph, with an axis for the task."""

    @property
    def subsets(self) -> list[Block] | None:
        """What the chains read of each task, if that is not all instances."""
        return None

    def on_all_instances(self, theta: np.ndarray) -> np.ndarray:
        """Draws (draw, task, parameter) from `subsets`, as they are to predict whole bags."""
        return theta

    def redraw_prior(self, learn: bool) -> None:  # noqa: B027
        """Any steps on variables of the prior that ``u`` does not hold."""

    def metric(self) -> Metric:
        return Metric(self._curvature, self.variance)

    def warm_up(self, on_sweep: Callable[[], object]) -> None:
        """The curvature is measured anew three times, as the chains spread out."""
        sweeps = self.warm_up_sweeps
        visited: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=_VISITS)
        for sweep in range(1, sweeps + 1):
            self.sweep(learn=True)
            if sweep % _VISITS == 1:
                visited.append((self.state.u, self.variance))
            if sweep in (sweeps // 10, sweeps // 3, 2 * sweeps // 3):
                u, variance = map(np.concatenate, zip(*visited, strict=True))
                self._curvature = self.curvature_at(u, np.median(variance, axis=0))
                self._size.restart()
            on_sweep()

    def sweep(self, *, learn: bool = False) -> np.ndarray:
        """Advance every chain. Return the trajectories' probabilities of acceptance."""
        end, rate = self._trajectory()
        self.state = self.state.accepting(end, self.rng.random(len(rate)) < rate)
        if learn:
            self._size.learn(rate)
        self.redraw_prior(learn)
        return rate

    @np.errstate(all="ignore")
    def _trajectory(self) -> tuple[State, np.ndarray]:
        """Each chain's steps have a random length, so that some suit the steepest places."""
        metric, precision = self.metric(), ratio(1.0, self.variance)

        def energy(state: State, momentum: np.ndarray) -> np.ndarray:
            squares = momentum * metric.times(momentum) + precision * state.u**2
            return squares.sum(axis=(1, 2)) / 2 - state.log_likelihood

        state, momentum, size = (
            self.state,
            metric.momentum(self.rng, len(self.state.u)),
            self._size.value,
        )
        before, step = (
            energy(state, momentum),
            size * self.rng.uniform(0.3, 1.7, (len(state.u), 1, 1)),
        )
        kick = step / 2 * (state.gradient - precision * state.u)
        for _ in range(min(int(_LENGTH / size) + 1, self.most_steps)):
            momentum += kick
            state = self.evaluate(state.u + step * metric.times(momentum))
            momentum += (kick := step / 2 * (state.gradient - precision * state.u))
        return state, acceptance(before - energy(state, momentum))
