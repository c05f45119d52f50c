"""The package's sampler on all of the network's variables."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesmil.data.sources import Source
from bayesmil.inference.network.objective import Objective
from bayesmil.inference.sampling.hamiltonian import Chains, Pace, State
from bayesmil.inference.sampling.metric import Metric

_PACE = Pace(length=3, most_steps=8, acceptance=0.75)
"""A network's gradient is dear, and only its predictions need settle: few steps, and long ones."""
_WINDOWS = 3, 7, 10, 10
"""Of the warm-up, each with a new metric. The chains start at typical points, so they are short."""
WARM_UP = sum(_WINDOWS)
_BAGS_AT_A_STATE = 100
"""The curvature's strongest directions show in this many bags at each chain's latest state."""
_CORRECTIONS, _SETTLING = 2, 5
"""Each correction takes a pass over all instances, and the chains a few trajectories to follow."""


def warmed_up(
    objective: Objective,
    source: Source,
    starts: np.ndarray,
    rng: np.random.Generator,
    on_step: Callable[[], object],
) -> Chains:
    """On a subset, chains learn to fit its own instances. So all bags' values are then moved by
    what they gain, on average, on all instances. A move for each would leak labels."""
    target = _Network(objective)
    chains = Chains(target, starts, _metric(objective, starts[:1], rng), _PACE, rng)
    for window, count in enumerate(_WINDOWS):
        if window:
            chains.metric = _metric(objective, chains.state.u, rng)
        chains.warm_up(count, on_step)
    for _ in range(_CORRECTIONS * (objective.subsets is not None)):
        theta = np.concatenate([state.theta for state in chains.warm_up(_SETTLING, on_step, 2)])
        values = objective.model.function.values
        gaps = np.hstack(source.map(values, theta)) - values(objective.block, theta)
        objective.block.segments.corrections += gaps.mean()
        chains.restart(target, chains.state.u, chains.metric)
        chains.warm_up(_SETTLING, on_step)
    return chains


class _Network(NamedTuple):
    """The sampler's target."""

    objective: Objective

    def state(self, u: np.ndarray) -> State:
        prior = self.objective.model.prior
        theta, free = prior.theta(u), u * prior.is_free
        values, log_likelihood, slope = self.objective.at(u, theta)
        log_density = log_likelihood - np.vecdot(free, free) / 2
        return State(u, log_density, slope - free, theta, values, slope)

    def gradient(self, u: np.ndarray) -> np.ndarray:
        return self.state(u).gradient


def _metric(objective: Objective, u: np.ndarray, rng: np.random.Generator) -> Metric:
    n_bags = len(objective.labels)
    root = np.vstack(
        [objective.on(rng.permutation(n_bags)[:_BAGS_AT_A_STATE]).root(own) for own in u]
    )
    return Metric.of_curvature(root * np.sqrt(n_bags / len(root)), objective.model.prior.is_free)
