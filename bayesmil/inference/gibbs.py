"""Sample weights and precisions under a `Shrinkage` prior, starting from the mode.

A sweep has three kinds of step, each of which leaves the posterior as it is.

1. Hamiltonian Monte Carlo on the parameters, given their variances, which enter its `Metric`.
2. Each feature's variance, given its weights; and that of each covariate's levels.
3. The common scales, by Metropolis steps. Given many weights a scale can hardly move, so most of
   these steps carry the weights along. Each keeps its direction until it is rejected (Gustafson
   1998), which crosses the posterior faster than a random walk.
"""

from dataclasses import dataclass, replace

import numpy as np

from bayesmil.data.training import Training
from bayesmil.inference.evidence import Mode
from bayesmil.inference.fit import pass_cost
from bayesmil.inference.hamiltonian import Chains, State, StepSize, acceptance, coarse
from bayesmil.inference.log_likelihood import LogLikelihood
from bayesmil.inference.metric import LowRank
from bayesmil.models.priors.shrinkage import Shrinkage, ratio

_USUAL_SWEEPS, _LONGER, _BUDGET = 250, (2, 6), 3e6
"""A run is at most this many times its usual length: as often as `pass_cost` fits the budget."""


@dataclass
class _Move:
    """Changes `scales` (a mask of the two), and carries "none", "all" or the "small" weights."""

    scales: np.ndarray
    carries: str
    size: StepSize
    direction: np.ndarray


class Gibbs(Chains):
    def __init__(
        self, likelihood: LogLikelihood, mode: Mode, chains: int, rng: np.random.Generator
    ) -> None:
        self._likelihood, found = likelihood.tiled(), mode.prior
        self._start = found.mapped(coarse)
        self.prior = self._start.in_chains(chains)
        active = (found.common > 0) & found.learns
        # Of one scale, a move that holds the large weights does all that one that holds all would.
        kinds = ["all"] if found.varies_by_feature and not found.shares_mean else ["none", "all"]
        each = [(scales, carries) for scales in np.eye(2)[active] for carries in kinds]
        self._moves = [
            _Move(scales, carries, StepSize(0.1), rng.choice([-1.0, 1.0], chains))
            for scales, carries in each + [(1.0 * active, "small")] * found.varies_by_feature
        ]
        super().__init__(np.tile(coarse(mode.point.u), (chains, 1, 1)), rng)

    @property
    def variance(self) -> np.ndarray:
        return self.prior.variance

    def most_sweeps(self, data: Training) -> int:
        cost = pass_cost(data.bags.sizes.sum(), len(data.coords["feature"]), len(data.tasks))
        return _USUAL_SWEEPS * int(np.clip(_BUDGET // cost, *_LONGER))

    def record(self) -> dict[str, np.ndarray]:
        prior, u, at = self.prior, self.state.u, self.prior.layout
        named = at.split(prior.mean + u[:, :1] + u[:, 1:]) | {"precision": prior.precision}
        if prior.learns:
            named["scale"] = np.sqrt(prior.common[:, 1])
        if prior.shares_mean:
            named["shared_scale"], named["w_shared"] = np.sqrt(prior.common[:, 0]), u[:, 0, at["w"]]
            named["pooling"] = prior.common[:, 0] / prior.common.sum(axis=1)
        return named

    def evaluate(self, u: np.ndarray) -> State:
        values, total, gradient = self._likelihood.of_chains(self.prior.mean + u[:, :1] + u[:, 1:])
        return State(u, values, total, np.hstack([gradient.sum(axis=1, keepdims=True), gradient]))

    def curvature_at(self, visited: np.ndarray, variance: np.ndarray) -> LowRank:
        points = (self._likelihood.at(self._start, u) for u in visited)
        by_point = [self._likelihood.curvatures(point, searching=True) for point in points]
        roots = [
            np.vstack([curvature.root for curvature in task]) / np.sqrt(len(visited))
            for task in zip(*by_point, strict=True)
        ]
        at = self.prior.layout
        with_intercept = np.array([root[:, at["b"].start] @ root for root in roots])
        self._into_intercept = ratio(with_intercept, with_intercept[:, at["b"]])
        own = [(root**2).sum(axis=0) for root in roots] - self._into_intercept * with_intercept
        # The variance at which the data say as much about a weight as its prior does.
        self._limit = 1 / own.mean(axis=0)[at["w"]].clip(min=1e-9)
        return LowRank.of(roots, variance)

    def redraw_prior(self, learn: bool) -> None:
        self.prior = self.prior.redrawn(self.state.u, self.rng).spread_redrawn(
            self.state.u, self.rng
        )
        for move in self._moves:
            rate = self._rescale(move)
            if learn:
                move.size.learn(rate)

    @np.errstate(all="ignore")
    def _rescale(self, move: _Move) -> np.ndarray:
        """Carried weights keep their size in prior sds; the intercepts make up what bags gain."""
        old, state = self.prior, self.state
        change = move.size.value * move.direction * self.rng.uniform(0.5, 1.5, len(state.u))
        limit = self._limit if move.carries == "small" else None
        new, log_odds = old.rescaled(np.outer(change, move.scales), limit)
        growth = np.where(old.variance > 0, new.variance * old.inverse_variance, 1)
        if move.carries == "none":
            log_odds -= np.log(growth).sum(axis=(1, 2)) / 2
        else:
            step = state.u * (np.sqrt(growth) - 1)
            gained = np.vecdot(step[:, :1] + step[:, 1:], self._into_intercept)
            step[:, 1:, old.layout["b"]] -= gained[..., None]
            state = self.evaluate(state.u + step)
        rate = acceptance(log_odds + _height(state, new) - _height(self.state, old))
        accepted = self.rng.random(len(rate)) < rate
        move.direction[~accepted] *= -1
        self.state, keep = self.state.accepting(state, accepted), accepted[:, None]
        local, common = np.where(keep, new.local, old.local), np.where(keep, new.common, old.common)
        self.prior = replace(old, local=local, common=common)
        return rate


def _height(state: State, prior: Shrinkage) -> np.ndarray:
    return state.log_likelihood - (state.u**2 * prior.inverse_variance).sum(axis=(1, 2)) / 2
