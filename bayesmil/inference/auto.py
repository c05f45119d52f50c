"""The default method for a `Shrinkage` prior: find the mode, then sample.

Where that is dear, the Gaussian at the mode stands if there are bags enough for it. Of large bags
the chains read the instances that matter.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bayesmil.data.blocks import Block
from bayesmil.data.memory import require_memory
from bayesmil.data.training import Training
from bayesmil.inference.checks.approximation import bags_suffice
from bayesmil.inference.evidence import ROUGH, Mode
from bayesmil.inference.fit import Fit, is_affordable
from bayesmil.inference.gibbs import Gibbs
from bayesmil.inference.laplace import Laplace, evidence_path
from bayesmil.inference.log_likelihood import LogLikelihood
from bayesmil.inference.short_run import CHAINS, short_run
from bayesmil.inference.starts import MANY_BAGS
from bayesmil.inference.subsets import MOST_VALUES, missed, most_of_a_bag, near
from bayesmil.models.likelihoods.outcome import Outcome
from bayesmil.models.model import Model
from bayesmil.models.priors.shrinkage import Shrinkage

_BUDGET = 2_500_000
"""The `pass_cost` that a subset aims at."""
_RENEWAL, _STATES, _APART = 45, 8, 3
"""At this sweep the subsets are chosen anew, for so many states of each chain, so far apart."""
_ROOTS = 48
"""The most Jacobians that the chains hold while they measure the curvature."""


@dataclass(frozen=True)
class Auto(Laplace):
    """A prior that prunes is defined by its evidence updates, so it is never sampled here."""

    def fit(self, model: Model[Shrinkage], data: Training, rng: np.random.Generator) -> Fit:
        width, n_instances = len(data.coords["feature"]), data.bags.sizes.sum()
        quick = is_affordable(data.bags, width, len(data.tasks))
        most = 0 if quick else most_of_a_bag(data, _BUDGET)
        few = np.minimum(data.bags.sizes, most).sum()
        whole = not most or 2 * few > n_instances
        stays_sparse = not quick and not most and n_instances * width > MOST_VALUES
        if model.prior.prunes or stays_sparse:
            return super().fit(model, data, rng)
        many = len(data.y) >= MANY_BAGS
        # Over large data, a mode that only starts the chains is not worth its last few passes.
        search = self if whole or many else replace(self, tol=max(self.tol, ROUGH["tol"]))
        mode, likelihood = search.find_mode(model, data), LogLikelihood.of(model, data)
        if not quick and (whole or many) and _gaussian_will_do(model, data, mode):
            return self.around(mode, model, data, rng)
        require_memory(
            width * (2 * (n_instances if whole else few) + _ROOTS * len(data.y)),
            f"These {len(data.y):,} bags are too few for Laplace's intervals, and sampling",
            'Use fewer features, or inference="laplace" for predictions alone.',
        )
        chains = (
            Gibbs(likelihood, mode, CHAINS, rng)
            if whole
            else _OnSubsets(likelihood, mode, most, rng)
        )
        return short_run(
            model,
            data,
            chains,
            self.draws,
            self.progress,
            n_iter=len(mode.evidence_path),
            attrs={"inference": "hmc", "converged": int(mode.converged)},
            groups={"evidence_path": evidence_path(mode, data)},
            log_evidence=mode.log_evidence,
        )


class _OnSubsets(Gibbs):
    """The subsets suit the mode at first, and from the middle of the warm-up on, the chains."""

    def __init__(
        self, likelihood: LogLikelihood, mode: Mode, most: int, rng: np.random.Generator
    ) -> None:
        self._exact, self._most = likelihood, most
        super().__init__(near(likelihood, mode.point.theta[None], most, 0), mode, CHAINS, rng)

    def warm_up(self, on_sweep: Callable[[], object]) -> None:
        visited: deque[np.ndarray] = deque(maxlen=_STATES * _APART)
        sweeps = iter(range(1, self.warm_up_sweeps + 1))

        def renew() -> None:
            visited.append(self.prior.mean + self.state.u[:, :1] + self.state.u[:, 1:])
            if next(sweeps) == _RENEWAL:
                draws = np.concatenate([*visited][::_APART])
                self._likelihood = near(self._exact, draws, self._most, 1).tiled()
                self.state = self.evaluate(self.state.u)
            on_sweep()

        super().warm_up(renew)

    def on_all_instances(self, theta: np.ndarray) -> np.ndarray:
        lowered, b = theta.copy(), self.prior.layout["b"].start
        for task in range(theta.shape[1]):
            lowered[:, task, b] -= missed(self._exact, self._likelihood, task, theta[:, task])
        return lowered

    @property
    def subsets(self) -> list[Block]:
        return [source.whole for source in self._likelihood.sources]


def _gaussian_will_do(model: Model[Shrinkage], data: Training, mode: Mode) -> bool:
    """Whether each task has enough bags for the parameters that they determine."""
    likelihood, determined = model.likelihood, mode.covariance.determined
    informative = [
        likelihood.n_informative(y)
        if isinstance(likelihood, Outcome)
        else min(y.sum(), (1 - y).sum())
        for y in data.labels
    ]
    each = determined[1:].sum(axis=1) + determined[0].sum() / len(informative)
    return all(map(bags_suffice, informative, each))
