"""SCC-MIL's own two methods. Each gives draws of the one model that `build_model` returns."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesmil.bags import Bags
from bayesmil.data.training import Training
from bayesmil.inference.blockwise import OnSubsets
from bayesmil.inference.checks.mixing import NETWORK_ESS, mixing
from bayesmil.inference.fit import Effort, Result
from bayesmil.inference.gaussian import Curvature
from bayesmil.inference.idata import Regions, draws_dataset
from bayesmil.inference.network.chains import WARM_UP, warmed_up
from bayesmil.inference.network.objective import Objective, pass_cost
from bayesmil.inference.network.search import Found, Search, most_of_a_bag
from bayesmil.inference.sampling.hamiltonian import STATISTICS
from bayesmil.inference.sampling.run import run
from bayesmil.models.layout import Named
from bayesmil.models.model import Model
from bayesmil.models.priors.anchored import Anchored
from bayesmil.models.priors.directions import MOST_DIRECTIONS
from bayesmil.runtime import progress_bar

_START_TOL = 1e-3
"""The sampler's warm-up does the rest."""
_LEAST_LENGTH, _LONGER, _BUDGET = 1.2, (2, 8), 40_000_000
"""A chain takes this many trajectories for each of its draws. If need be it runs so many times as
long: as often as `pass_cost` fits the budget."""
_KEPT_VALUES = 10_000_000
"""If the draws would hold more, every second one is kept."""


@dataclass(frozen=True)
class _FromPoints(Effort):
    draws: int
    tol: float
    progress: bool
    n_init: int = 4
    max_iter: int = 1000

    streams = True

    def memory(self, bags: Bags, n_columns: int, n_parameters: int) -> float:
        count, width = n_parameters // n_columns, min(n_columns, MOST_DIRECTIONS)
        most = most_of_a_bag(count, width, bags) or bags.sizes.max()
        held = int(np.minimum(bags.sizes, most).sum()) * (width + 3 * count)
        return 2 * held + 6 * int(bags.sizes.max()) * count + 2 * self.draws * n_parameters

    def _search(
        self,
        model: Model[Anchored],
        data: Training,
        tol: float,
        name: str,
        rng: np.random.Generator,
    ) -> tuple[Found, dict[str, Any]]:
        """What was found, and a `Result`'s account of the search."""
        with progress_bar(self.progress, "Finding modes") as bar:
            found = Search(self.max_iter, tol, bar.update).run(model, data, self.n_init, rng)
        n_iter = max(mode.n_iter for mode in found.points)
        attrs = {"inference": name, "converged": int(n_iter < self.max_iter)}
        return found, {"n_iter": n_iter, "attrs": attrs}


@dataclass(frozen=True)
class Sampled(_FromPoints):
    """A chain from each of `n_init` typical points. They run until their probabilities agree."""

    def fit(self, model: Model[Anchored], data: Training, rng: np.random.Generator) -> Result:
        found, account = self._search(model, data, max(self.tol, _START_TOL), "hmc", rng)
        objective, starts = found.objective, np.array([point.u for point in found.points])
        regions, each = Regions.among(objective.block), -(-self.draws // len(starts))
        kept = -(-each // (1 + (self.draws * model.layout.size > _KEPT_VALUES)))
        cost = pass_cost(model.prior, len(objective.block.rows))

        def shown(found: Named) -> tuple[np.ndarray, np.ndarray]:
            theta = model.prior.theta(found["u"])
            return found["values"], regions.logits(objective.model.function, theta)

        with progress_bar(self.progress, "Sampling", WARM_UP, "draw") as bar:
            chains = warmed_up(objective, model.function, data.sources[0], starts, rng, bar.update)
            drawn, length = run(
                chains,
                lambda state: {"u": state.u, "values": state.values[:, data.kept]},
                lambda found: mixing(shown(found)),
                draws=(least := int(_LEAST_LENGTH * each)),
                kept=kept,
                longest=int(least * np.clip(_BUDGET / cost, *_LONGER)),
                bar=bar,
                enough=NETWORK_ESS,
            )
        account["attrs"] |= {"trajectories": length}
        stats = draws_dataset({k: ((), drawn[k]) for k in STATISTICS}, {})
        fit = _result(model, data, objective, drawn["u"], groups={"sample_stats": stats}, **account)
        p = model.layout.split(fit.posterior.theta)
        return replace(fit, log_prior=model.prior.log_density(p, model.prior.scales(drawn["u"])))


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
        free, parts = model.prior.is_second_layer, []
        shares = np.array_split(np.arange(self.draws), len(found.points))
        for point, share in zip(found.points, shares, strict=True):
            gaussian = Curvature(found.objective.root_of(point.u, free)).covariance(
                free[free] * 1.0
            )
            parts.append(np.tile(point.u, (len(share), 1)))
            parts[-1][:, free] += gaussian.sample(rng, len(share))
        u = rng.permutation(np.concatenate(parts))[None]
        return _result(model, data, found.objective, u, **account)


def _result(
    model: Model[Anchored], data: Training, objective: Objective, u: np.ndarray, **others: Any
) -> Result:
    """From draws of shape (chain, draw, size)."""
    along, function = model.prior.theta(u), objective.model.function
    values = function.values(objective.block, np.concatenate(along))
    seen = OnSubsets([values], len(objective.block.rows))
    return Result.of_draws(
        model,
        data,
        model.prior.on_features(along)[:, :, None],
        model.prior.scales(u),
        logits=values[:, data.kept].reshape(*u.shape[:2], -1),
        on_subsets=seen if objective.is_subset else None,
        regions=Regions.among(objective.block).variable(function, along),
        **others,
    )
