"""Hamiltonian Monte Carlo for a few chains at once. Every array leads with the chain.

All chains take the same number of leapfrog steps, so that one product ``X @ W`` serves them all.
NUTS cannot do that, since each of its chains decides for itself when to stop.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from bayesmil.inference.sampling.metric import Metric

_PERSISTENCE = 0.55
"""The share of the momentum that a trajectory hands on (Horowitz 1991), so that short ones still
cross long ridges. With more, the energy would move too slowly for ArviZ's BFMI."""
_JITTER = 0.3
"""Each trajectory's step size varies by this share, so that some suit the steepest places."""
_DIVERGENT = 1000
"""An error in the energy, as in Stan and PyMC."""
STATISTICS = "acceptance_rate", "diverging", "energy", "lp", "n_steps", "step_size"


class State(NamedTuple):
    """A log density and its gradient at the coordinates `u`.

    `theta` are the parameters there, `values` the bags', and `slope` is the log-likelihood's
    gradient in `theta`.
    """

    u: np.ndarray
    log_density: np.ndarray
    gradient: np.ndarray
    theta: np.ndarray
    values: np.ndarray
    slope: np.ndarray


class Target(Protocol):
    def state(self, u: np.ndarray) -> State: ...

    def gradient(self, u: np.ndarray) -> np.ndarray:
        """All that is needed within a trajectory."""


class Pace(NamedTuple):
    """A trajectory's `length` in posterior sds, its `most_steps`, and the wanted `acceptance`."""

    length: float
    most_steps: int
    acceptance: float


class Chains:
    """They share a metric and a step size, which change only during the warm-up."""

    def __init__(
        self, target: Target, u: np.ndarray, metric: Metric, pace: Pace, rng: np.random.Generator
    ) -> None:
        self.pace, self._rng, self._size = pace, rng, 0.2
        self._momentum = rng.standard_normal(u.shape)
        self.restart(target, u, metric)

    @property
    def steps(self) -> int:
        """In a trajectory."""
        return int(min(np.ceil(self.pace.length / self._size), self.pace.most_steps))

    def restart(self, target: Target, u: np.ndarray, metric: Metric) -> None:
        self.target, self.state, self.metric = target, target.state(u), metric

    def shorten(self) -> None:
        """Halve the error of a leapfrog step."""
        self._size /= np.sqrt(2)

    def warm_up(self, count: int, on_step: Callable[[], object], every: int = 1) -> list[State]:
        """Learn the step size (Robbins and Monro). Return `every` so many states."""
        visited, sizes = [], []
        for k in range(count):
            miss = self.advance()["acceptance_rate"].mean() - self.pace.acceptance
            self._size *= np.exp(1.5 * miss / np.sqrt(k + 3))
            sizes.append(self._size)
            if (count - 1 - k) % every == 0:
                visited.append(self.state)
            on_step()
        self._size = float(np.median(sizes[count // 2 :] or self._size))
        return visited

    @np.errstate(all="ignore")
    def advance(self) -> dict[str, np.ndarray]:
        """One trajectory of each chain. Return its statistics, under ArviZ's names."""
        rng, start, metric, steps = self._rng, self.state, self.metric, self.steps
        size = self._size * rng.uniform(1 - _JITTER, 1 + _JITTER, (len(start.u), 1))
        first = _PERSISTENCE * self._momentum
        first += np.sqrt(1 - _PERSISTENCE**2) * rng.standard_normal(first.shape)

        push, u, square = start.gradient / 2, start.u, size * size
        velocity = size * metric.velocity(first) + square * metric.acceleration(push)
        for _ in range(steps - 1):
            gradient = self.target.gradient(u := u + velocity)
            velocity += square * metric.acceleration(gradient)
            push += gradient
        end = self.target.state(u + velocity)
        last = first + size * metric.force(push + end.gradient / 2)

        before = np.vecdot(first, first) / 2 - start.log_density
        after = np.vecdot(last, last) / 2 - end.log_density
        error = np.where(np.isfinite(after), after - before, np.inf)
        rate = np.exp(-error.clip(min=0))
        accepted = rng.random(len(rate)) < rate
        for chain in np.flatnonzero(~accepted):
            for new, old in zip((*end, last), (*start, -first), strict=True):
                new[chain] = old[chain]
        self.state, self._momentum = end, last
        return {
            "acceptance_rate": rate,
            "diverging": error > _DIVERGENT,
            "energy": np.where(accepted, after, before),
            "lp": end.log_density,
            "n_steps": np.full(len(rate), steps),
            "step_size": size[:, 0],
        }


def coarse(values: np.ndarray) -> np.ndarray:
    """A few bits of each value, so that a search's rounding does not reach chains started there."""
    fraction, exponent = np.frexp(values)
    return np.ldexp(np.round(16 * fraction) / 16, exponent)
