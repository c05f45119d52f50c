"""SCC-MIL's two quick methods. Each gives draws of the one model that `build_model` returns."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit

from bayesmil.bags import Bags
from bayesmil.data.training import Training
from bayesmil.inference.fit import Fit, Method
from bayesmil.inference.gaussian import Curvature
from bayesmil.inference.network.chains import NetworkChains
from bayesmil.inference.network.search import Found, Search
from bayesmil.inference.short_run import CHAINS, short_run
from bayesmil.models.model import Model
from bayesmil.models.priors.anchored import Anchored
from bayesmil.runtime import progress_bar

_START_TOL = 1e-3
"""The sampler's warm-up does the rest."""
_CHECKED_DRAWS = 20
"""Each costs a pass, and the mean over all bags is already precise."""


@dataclass(frozen=True)
class _FromPoints(Method):
    draws: int
    tol: float
    progress: bool
    n_init: int = CHAINS
    max_iter: int = 1000

    def memory(self, bags: Bags, n_columns: int, n_parameters: int) -> float:
        return 3 * (int(bags.sizes.sum()) * n_columns + (self.draws + len(bags)) * n_parameters)

    def _search(
        self, model: Model[Anchored], data: Training, tol: float, rng: np.random.Generator
    ) -> tuple[Found, dict[str, Any]]:
        """What was found, and a `Fit`'s account of the search."""
        model = replace(model, prior=model.prior.placed(data, rng))
        with progress_bar(self.progress, "Finding modes") as bar:
            found = Search(self.max_iter, tol, bar.update).run(model, data, self.n_init, rng)
        n_iter = max(mode.n_iter for mode in [found.best, *found.points])
        return found, {"n_iter": n_iter, "attrs": {"converged": int(n_iter < self.max_iter)}}


@dataclass(frozen=True)
class Sampled(_FromPoints):
    """A chain from each of `n_init` typical points."""

    def fit(self, model: Model[Anchored], data: Training, rng: np.random.Generator) -> Fit:
        found, account = self._search(model, data, max(self.tol, _START_TOL), rng)
        chains = NetworkChains(found.objective, np.array([p.u for p in found.points]), rng)
        fit = short_run(found.objective.model, data, chains, self.draws, self.progress, **account)
        return _finished(fit, found, data, "hmc")


@dataclass(frozen=True)
class Ensemble(_FromPoints):
    """At each of `n_init` typical points, Laplace's Gaussian over the second layer.

    A Gaussian over the first layer too would turn the sub-categories without regard to the labels,
    and take every probability towards one half.
    """

    n_init: int = 16

    def fit(self, model: Model[Anchored], data: Training, rng: np.random.Generator) -> Fit:
        found, account = replace(self, n_init=min(self.n_init, self.draws))._search(
            model, data, self.tol, rng
        )
        model, parts = found.objective.model, []
        free = model.prior.is_second_layer.astype(float)
        shares = np.array_split(np.arange(self.draws), len(found.points))
        for point, share in zip(found.points, shares, strict=True):
            gaussian = Curvature(found.objective.root(point.u)).covariance(free)
            parts.append(point.u + gaussian.sample(rng, len(share)))
        u = np.concatenate(parts)[None]
        theta, draws = model.prior.theta(u)[:, :, None], model.prior.scales(u)
        fit = Fit.of_draws(model, data, theta, draws, **account)
        return _finished(fit, found, data, "ensemble")


def _finished(fit: Fit, found: Found, data: Training, inference: str) -> Fit:
    """If the likelihood read a subset, measure how far that is from all instances."""
    objective, attrs = found.objective, {**fit.attrs, "inference": inference}
    if objective.block is not data.sources[0].whole:
        some = np.linspace(0, fit.posterior.shape[1] - 1, _CHECKED_DRAWS).astype(int)
        values = objective.model.function.values(objective.block, fit.posterior.theta[0, some, 0])
        gap = expit(values[:, data.kept]) - expit(fit.logits[0, some])
        attrs["subset_share"] = objective.block.segments.sizes.sum() / data.bags.sizes.sum()
        attrs["subset_error"] = float(np.abs(gap).mean())
    return replace(fit, attrs=attrs)
