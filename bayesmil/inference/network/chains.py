"""Hamiltonian Monte Carlo on all of the network's variables."""

from collections.abc import Callable

import numpy as np

from bayesmil.data.blocks import Block
from bayesmil.data.sources import Source
from bayesmil.data.training import Training
from bayesmil.inference.hamiltonian import Chains, State
from bayesmil.inference.metric import LowRank, Metric
from bayesmil.inference.network.objective import Objective, pass_cost

_USUAL_SWEEPS, _LONGER, _BUDGET = 125, 4, 10_000_000
"""A run is at most this many times its usual length: as often as `pass_cost` fits the budget."""
_BAGS_AT_A_STATE = 100
"""The curvature's strongest directions show in this many bags at each chain's latest state."""
_CORRECTIONS, _SETTLING = 2, 5


class NetworkChains(Chains):
    """There is one task, so the shared row of ``u`` stays zero."""

    most_steps = 8
    warm_up_sweeps = 30
    """The chains start at typical points, so only the step size and the curvature are unsettled."""

    def __init__(
        self, objective: Objective, source: Source, starts: np.ndarray, rng: np.random.Generator
    ) -> None:
        self._objective, self._source, self._count = objective, source, len(starts)
        self._variance = _both_rows(np.broadcast_to(objective.model.prior.is_free, starts.shape))
        super().__init__(_both_rows(starts), rng)

    @property
    def variance(self) -> np.ndarray:
        return self._variance

    def evaluate(self, u: np.ndarray) -> State:
        values, log_likelihood, gradient = self._objective.at(u[:, 1])
        return State(u, values, log_likelihood, _both_rows(gradient))

    def curvature_at(self, visited: np.ndarray, variance: np.ndarray) -> LowRank:
        latest, n_bags = visited[-self._count :, 1], len(self._objective.y)
        rows = [self.rng.permutation(n_bags)[:_BAGS_AT_A_STATE] for _ in latest]
        root = np.vstack([self._objective.on(k).root(u) for u, k in zip(latest, rows, strict=True)])
        curvature = LowRank.of([root * np.sqrt(n_bags / len(root))], variance)
        self._metric = Metric(curvature, self._variance[:1])
        return curvature

    @property
    def subsets(self) -> list[Block] | None:
        return self._objective.subsets

    def warm_up(self, on_sweep: Callable[[], object]) -> None:
        """On a subset, chains learn to fit its own instances. So all bags' values are then
        moved by what they gain, on average, on all instances. A move for each would leak labels."""
        super().warm_up(on_sweep)
        objective = self._objective
        for _ in range(_CORRECTIONS * (self.subsets is not None)):
            theta = objective.model.prior.theta(self._settle(on_sweep))
            values = objective.model.function.values
            gaps = np.hstack(self._source.map(values, theta)) - values(objective.block, theta)
            objective.block.segments.corrections += gaps.mean()
            self.state = self.evaluate(self.state.u)
            self._settle(on_sweep)

    def _settle(self, on_sweep: Callable[[], object]) -> np.ndarray:
        """A few more sweeps of warm-up, and every second one's states."""
        visited = []
        for _ in range(_SETTLING):
            self.sweep(learn=True)
            visited.append(self.state.u[:, 1])
            on_sweep()
        return np.concatenate(visited[::-2])

    def metric(self) -> Metric:
        return self._metric

    def most_sweeps(self, data: Training) -> int:
        cost = pass_cost(self._objective.model.prior, len(self._objective.block.rows))
        return _USUAL_SWEEPS * int(np.clip(_BUDGET // cost, 1, _LONGER))

    def record(self) -> dict[str, np.ndarray]:
        prior, u = self._objective.model.prior, self.state.u[:, 1]
        return prior.layout.split(prior.theta(u)[:, None]) | prior.scales(u)


def _both_rows(own: np.ndarray) -> np.ndarray:
    rows = np.zeros((len(own), 2, own.shape[1]))
    rows[:, 1] = own
    return rows
