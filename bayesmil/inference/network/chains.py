"""The package's sampler on all of the network's variables."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesmil.data.sources import Source
from bayesmil.inference.network.objective import Objective
from bayesmil.inference.sampling.hamiltonian import Chains, Pace, State
from bayesmil.inference.sampling.metric import Metric
from bayesmil.models.model import BagFunction
from bayesmil.models.priors.anchored import Anchored

PACE = Pace(length=3, most_steps=8, acceptance=0.8)
_WINDOWS = 10, 15, 25, 10
"""Of the warm-up, each with a new metric. The chains start at typical points, so they are short."""
WARM_UP = sum(_WINDOWS)
_BOLDER = 1.5
"""All but the first layer are few and mix slowest, so their steps are longer by this."""
_CORRECTIONS, _SETTLING = 2, 5
"""Each correction takes a pass over all instances, and the chains a few trajectories to follow."""


def warmed_up(
    objective: Objective,
    function: BagFunction,
    source: Source,
    starts: np.ndarray,
    rng: np.random.Generator,
    on_step: Callable[[], object],
) -> Chains:
    """On a subset, chains learn to fit its own instances. So all bags' values are then moved by
    what they gain, on average, by `function` on the `source`. A move for each would leak labels."""
    target, prior = _Network(objective), objective.model.prior
    chains = Chains(target, starts, _metric(prior, [target.state(starts)]), PACE, rng)
    for count in _WINDOWS[:-1]:
        chains.metric = _metric(prior, chains.warm_up(count, on_step)[count // 3 :])
    chains.warm_up(_WINDOWS[-1], on_step)
    for _ in range(_CORRECTIONS * objective.is_subset):
        states = chains.warm_up(_SETTLING, on_step, 2)
        theta = prior.on_features(np.concatenate([state.theta for state in states]))
        seen = np.concatenate([state.values for state in states])
        gaps = np.hstack(source.map(function.values, theta)) - seen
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
        log_density = log_likelihood() - np.vecdot(free, free) / 2
        return State(u, log_density, slope - free, theta, values, slope)

    def gradient(self, u: np.ndarray) -> np.ndarray:
        return self.objective.at(u)[2] - u


def _metric(prior: Anchored, states: list[State]) -> Metric:
    """The slopes' mean products are the curvature. Sub-categories swap places, so they share their
    scales. The other variables trade off against each other, and so have a dense block."""
    slopes = np.concatenate([state.slope for state in states]) * prior.is_free
    curvature, rest = (slopes**2).mean(axis=0), prior.layout["w"].stop
    for layer in (p := prior.layout.split(curvature))["M"], p["w"]:
        layer[...] = layer.mean(axis=-1, keepdims=True)
    sd = 1 / np.sqrt(1 + curvature)
    scaled = (slopes * sd)[:, rest:]
    stiffness, axes = np.linalg.eigh(scaled.T @ scaled / len(scaled) + np.diag(sd[rest:] ** 2))
    sd[prior.layout["M"].stop :] *= _BOLDER
    return Metric(sd * prior.is_free, np.pad(axes.T, ((0, 0), (rest, 0))), stiffness**-0.5)
