"""Chains over the parameters and scales of a model with a `Shrinkage` prior."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesmil.inference.evidence import Mode
from bayesmil.inference.sampling.hamiltonian import Chains, Pace, State, coarse
from bayesmil.inference.sampling.likelihood import Held
from bayesmil.inference.sampling.metric import Metric
from bayesmil.inference.sampling.subsets import Subsets
from bayesmil.models.parts import Pooling
from bayesmil.models.priors.coordinates import Coordinates
from bayesmil.models.priors.described import rescaled
from bayesmil.models.priors.shrinkage import ratio
from bayesmil.models.priors.taught import Taught, Whitened

PACE = Pace(length=1.3, most_steps=32, acceptance=0.92)
"""A high acceptance keeps chains from sticking where the weights are large."""
_WARM_UP_STEPS = 7
"""Short trajectories tell as much of the posterior's shape, for less."""
_WINDOWS = np.array([0.05, 0.12, 0.25, 0.45, 0.8, 1])
"""The shares of the warm-up after which the coordinates and the metric are fitted anew."""
_RENEW = 2
"""The window after which subsets are chosen for the chains. Later ones measure what they miss."""
_LEAST_STATES, _WINDOW_VALUES = 16, 1_000_000
"""Fewer states give no variances. A window's are thinned to about 8 MB."""
_SCALE_SPREAD = 0.5
"""The sd of the scale's logarithm, of a likeness, and of the focus's logit, at the start."""
_MOST_LOST, _HALVINGS = 2, 10
"""The log-likelihood that a start may lose against the mode, for each bag; and the tries at it."""


@dataclass(frozen=True)
class Weights:
    """The sampler's target."""

    likelihood: Held | Subsets
    coordinates: Coordinates | Whitened

    def gradient(self, u: np.ndarray) -> np.ndarray:
        place = self.coordinates.at(u)
        return place.pull_back(self.likelihood(place.theta)[1])

    def state(self, u: np.ndarray) -> State:
        place = self.coordinates.at(u)
        values, slope, log_likelihood = self.likelihood(place.theta)
        log_density = place.log_density() + log_likelihood()
        return State(u, log_density, place.pull_back(slope), place.theta, values, slope)

    def suited_to(self, visited: State, state: State) -> tuple[Self, np.ndarray, Metric]:
        """With coordinates for the `visited` states; the chains' `state` in them; and a metric."""
        tops = [self.coordinates.tops(each.u, each.theta) for each in (visited, state)]
        new = self.coordinates.suited_to(visited.theta, tops[0], visited.slope)
        u, current = map(new.locate, (visited.theta, state.theta), tops)
        metric = Metric.of_draws(u, new.at(u).pull_back(visited.slope), slice(new.n_weights))
        return replace(self, coordinates=new), current, metric


def start_chains(
    likelihood: Held | Subsets,
    mode: Mode,
    pooling: Pooling,
    count: int,
    pace: Pace,
    rng: np.random.Generator,
) -> Chains:
    """Each starts at its own draw from Laplace's Gaussian, with its own scales and focus."""
    prior, determined = mode.prior, mode.covariance.determined[1:].clip(max=0.9999)
    information = coarse(ratio(determined / (1 - determined), prior.variance[1:]).round(2))
    theta = coarse(mode.point.theta + mode.covariance.sample(rng, count))
    for name, normal in rescaled(pooling.priors, prior.scales).items():
        if name not in prior.needed:  # The search held it fixed.
            prior = prior.with_normal(name, normal)
            theta[..., prior.layout[name]] += _SCALE_SPREAD * rng.standard_normal((count, 1, 1))
    order = np.argsort([-len(values) for values in mode.point.values], kind="stable")
    coordinates = (
        Whitened(prior) if isinstance(prior, Taught) else Coordinates.of(prior, order, information)
    )
    target = Weights(likelihood, coordinates)
    tops = np.r_[[np.log(coarse(prior.common)) / 2] * prior.learns, prior.likeness.round(1)]
    tops = tops + _SCALE_SPREAD * rng.standard_normal((count, len(tops)))
    u = coordinates.locate(_drawn_in(theta, coarse(mode.point.theta), likelihood), tops)
    steepness = np.sqrt(1 + (target.gradient(u) ** 2).mean(axis=0))
    return Chains(target, u, Metric.diagonal(coarse(1 / steepness)), pace, rng)


def _drawn_in(theta: np.ndarray, center: np.ndarray, likelihood: Held | Subsets) -> np.ndarray:
    """Halve the way from the `center` of any start that all but rules the labels out.

    The Gaussian knows no wall, and a chain that starts far up one shrinks the step size of all.
    """
    values, _, at_center = likelihood(center[None])
    least = at_center() - _MOST_LOST * values.size
    for _ in range(_HALVINGS):
        if (holds := likelihood(theta)[2]() >= least).all():
            break
        theta = np.where(holds[:, None, None], theta, (theta + center) / 2)
    return theta


def warm_up(chains: Chains, tune: int, on_step: Callable[[], object]) -> Weights:
    """Fit the target and the metric to the chains, and return the target."""
    target, pace = chains.target, chains.pace
    assert isinstance(target, Weights)
    chains.pace = pace._replace(most_steps=_WARM_UP_STEPS)
    for window, count in enumerate(np.diff((_WINDOWS * tune).astype(int), prepend=0)):
        size = chains.state.theta[0].size + chains.state.values[0].size
        states = chains.warm_up(count, on_step, 1 + count * size // _WINDOW_VALUES)
        states = states[len(states) // 4 :]
        if window + 1 == len(_WINDOWS) or len(states) * len(chains.state.u) < _LEAST_STATES:
            continue
        visited = State(*map(np.concatenate, zip(*states, strict=True)))
        if not np.ptp(visited.u, axis=0).all():  # One chain, which has not moved.
            continue
        if isinstance(subsets := target.likelihood, Subsets) and window >= _RENEW:
            change = subsets.renewed if window == _RENEW else subsets.completed
            target = replace(target, likelihood=change(visited.theta))
        target, u, metric = target.suited_to(visited, chains.state)
        chains.restart(target, u, metric)
    chains.pace = pace
    return target
