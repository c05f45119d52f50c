"""SCC-MIL as published: the point estimate of Manivannan et al.'s (2017) Algorithm 1."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from bayesmil.bags import Bags
from bayesmil.data.blocks import Block
from bayesmil.data.sources import InMemory
from bayesmil.data.training import Training
from bayesmil.inference.blockwise import training_logits
from bayesmil.inference.fit import Effort, Result
from bayesmil.inference.posteriors.draws import Draws
from bayesmil.models.model import BagFunction, Model, Pass
from bayesmil.models.parts import Likelihood
from bayesmil.models.poolings.generalised_mean import LARGEST_R
from bayesmil.models.priors.anchored import Anchored
from bayesmil.models.priors.shrinkage import ratio
from bayesmil.runtime import progress_bar

_STEPS_PER_TURN = 10
"""The paper does not say how long each L-BFGS runs."""


class Optimum(NamedTuple):
    cost: float
    theta: np.ndarray
    rounds: int
    converged: bool


@dataclass(frozen=True)
class Algorithm1(Effort):
    """The best of `n_init` runs. Of the prior it takes only the start, and whether r is learned."""

    tol: float
    progress: bool
    n_init: int = 1
    max_iter: int = 25

    streams = point_estimate = True

    def memory(self, bags: Bags, n_columns: int, n_parameters: int) -> float:
        return 30 * n_parameters + 3 * int(bags.sizes.max()) * (n_parameters // n_columns)

    def fit(self, model: Model[Anchored], data: Training, rng: np.random.Generator) -> Result:
        prior = model.prior
        starts = (prior.starts.paper(data.sample, prior.count, rng) for _ in range(self.n_init))
        with progress_bar(self.progress, "Fitting SCC-MIL", unit="round") as bar:
            optima = [self.alternate(model, data, M, bar.update) for M in starts]
        best = min(optima, key=lambda optimum: optimum.cost)
        posterior = Draws(model.function, data.tasks, best.theta[None, None, None])
        return Result(
            posterior=posterior,
            logits=training_logits(posterior, data.bags[data.kept]),
            best=best.theta[None],
            n_iter=best.rounds,
            attrs={"inference": "map", "converged": int(best.converged)},
        )

    def alternate(
        self, model: Model[Anchored], data: Training, M: np.ndarray, on_round: Callable[[], object]
    ) -> Optimum:
        """Minimise ``|w, b|^2 / 2 + loss`` over ``(w, b)``, ``M`` and r in turn.

        Any covariates' effects go with ``(w, b)``, under their prior at its usual spread.
        """
        layout, likelihood, source = model.layout, model.likelihood.within(data.y), data.sources[0]
        theta = layout.join({"M": M, "log_r": np.log(model.prior.r)})
        effects, last = model.prior.effects, list[Pass]() if isinstance(source, InMemory) else None
        second = [name for name in ("w", "b", "v") if name in layout.dims]
        ones = {"w": np.ones(model.prior.count), "b": np.ones(())}
        penalty = layout.join(ones | {"v": ratio(1.0, effects.variance(effects.usual))})

        labels = np.column_stack([data.y, likelihood.powers(data.y, data.sample_weights)])

        def improve(*names: str, bounds: list[tuple[float, float]] | None = None) -> float:
            own = np.r_[*(layout[name] for name in names)]

            def cost(values: np.ndarray) -> tuple[float, np.ndarray]:
                theta[own] = values
                given = model.function, likelihood, theta, names, last
                parts = source.map(_loss, *given, per_bag=labels)
                loss, gradient = (sum(each) for each in zip(*parts, strict=True))
                return loss + penalty @ theta**2 / 2, (gradient + penalty * theta)[own]

            options = {"maxiter": _STEPS_PER_TURN}
            best = minimize(
                cost, theta[own], jac=True, method="L-BFGS-B", bounds=bounds, options=options
            )
            return cost(best.x)[0]

        cost, rounds, converged = np.inf, 0, False
        while rounds < self.max_iter and not converged:
            improve(*second)
            previous, cost = cost, improve("M")
            if model.prior.learn_r:
                cost = improve("log_r", bounds=[(0, np.log(LARGEST_R))])
            rounds, converged = rounds + 1, abs(cost - previous) < self.tol
            on_round()
        return Optimum(cost, theta, rounds, converged)


def _loss(
    block: Block,
    function: BagFunction,
    likelihood: Likelihood,
    theta: np.ndarray,
    names: tuple[str, ...],
    last: list[Pass] | None,
    labels: np.ndarray,
) -> tuple[float, np.ndarray]:
    """A block's loss and its gradient in `names`. A block that stays keeps its `last` pass."""
    y, powers = labels[:, 0].astype(int), labels[:, 1]
    at = function.at(block, theta, *last or ())
    if last is not None:
        last[:] = [at]
    gradient = at.gradient(powers * likelihood.score(at.values, y), names)
    return -likelihood.log_density(at.values, y) @ powers, -gradient
