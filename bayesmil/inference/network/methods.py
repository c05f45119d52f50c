"""SCC-MIL's two quick methods. Each gives draws of the one model that `build_model` returns."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesmil.bags import Bags
from bayesmil.data.training import Training
from bayesmil.inference.blockwise import OnSubsets
from bayesmil.inference.fit import Effort, Result
from bayesmil.inference.gaussian import Curvature
from bayesmil.inference.network.search import RANKING_BAGS, Found, Search, most_of_a_bag
from bayesmil.inference.network.short_run import short_run
from bayesmil.models.model import Model
from bayesmil.models.priors.anchored import Anchored
from bayesmil.runtime import progress_bar

_START_TOL = 1e-3
"""The sampler's warm-up does the rest."""


@dataclass(frozen=True)
class _FromPoints(Effort):
    draws: int
    tol: float
    progress: bool
    n_init: int = 4
    max_iter: int = 1000

    streams = True

    def memory(self, bags: Bags, n_columns: int, n_parameters: int) -> float:
        most = most_of_a_bag(n_parameters // n_columns, bags) or bags.sizes.max()
        held = int(np.minimum(bags.sizes, most).sum()) * n_columns
        responses = 6 * int(bags.sizes.max()) * (n_parameters // n_columns)
        return 2 * held + responses + 3 * (self.draws + min(len(bags), RANKING_BAGS)) * n_parameters

    def _search(
        self,
        model: Model[Anchored],
        data: Training,
        tol: float,
        name: str,
        rng: np.random.Generator,
    ) -> tuple[Found, dict[str, Any]]:
        """What was found, and a `Result`'s account of the search."""
        model = replace(model, prior=model.prior.placed(data, rng))
        with progress_bar(self.progress, "Finding modes") as bar:
            found = Search(self.max_iter, tol, bar.update).run(model, data, self.n_init, rng)
        n_iter = max(mode.n_iter for mode in [found.best, *found.points])
        attrs = {"inference": name, "converged": int(n_iter < self.max_iter)}
        return found, {"n_iter": n_iter, "attrs": attrs}


@dataclass(frozen=True)
class Sampled(_FromPoints):
    """A chain from each of `n_init` typical points."""

    def fit(self, model: Model[Anchored], data: Training, rng: np.random.Generator) -> Result:
        found, account = self._search(model, data, max(self.tol, _START_TOL), "hmc", rng)
        starts = np.array([point.u for point in found.points])
        return short_run(found.objective, data, starts, self.draws, self.progress, rng, **account)


@dataclass(frozen=True)
class Ensemble(_FromPoints):
    """At each of `n_init` typical points, Laplace's Gaussian over the second layer.

    A Gaussian over the first layer too would turn the sub-categories without regard to the labels,
    and take every probability towards one half.
    """

    n_init: int = 16

    def fit(self, model: Model[Anchored], data: Training, rng: np.random.Generator) -> Result:
        found, account = replace(self, n_init=min(self.n_init, self.draws))._search(
            model, data, self.tol, "ensemble", rng
        )
        model, parts = found.objective.model, []
        free = model.prior.is_second_layer
        shares = np.array_split(np.arange(self.draws), len(found.points))
        for point, share in zip(found.points, shares, strict=True):
            gaussian = Curvature(found.objective.root_of(point.u, free)).covariance(
                free[free] * 1.0
            )
            parts.append(np.tile(point.u, (len(share), 1)))
            parts[-1][:, free] += gaussian.sample(rng, len(share))
        u = rng.permutation(np.concatenate(parts))[None]
        theta, draws = model.prior.theta(u)[:, :, None], model.prior.scales(u)
        seen = OnSubsets.of(model.function, found.objective.subsets, theta[0])
        return Result.of_draws(model, data, theta, draws, on_subsets=seen, **account)
