"""The default method for a `Shrinkage` prior: find the mode, then sample.

Where that is dear, the Gaussian at the mode stands if it passes its checks on these data. Of large
bags the chains read the instances that matter.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from bayesmil.bags import Bags
from bayesmil.data.memory import require_memory
from bayesmil.data.training import Training
from bayesmil.inference.checks.approximation import SUBSET_ERROR, bags_suffice
from bayesmil.inference.checks.mixing import Mixing, mixing
from bayesmil.inference.evidence import ROUGH, Mode
from bayesmil.inference.fit import Result, is_affordable, pass_cost
from bayesmil.inference.idata import draws_dataset, user_variables
from bayesmil.inference.laplace import Laplace, evidence_path, is_clear
from bayesmil.inference.log_likelihood import LogLikelihood
from bayesmil.inference.sampling.hamiltonian import STATISTICS, State
from bayesmil.inference.sampling.likelihood import Held
from bayesmil.inference.sampling.run import run
from bayesmil.inference.sampling.subsets import Subsets
from bayesmil.inference.sampling.weights import PACE, start_chains, warm_up
from bayesmil.inference.subsets import MANY_BAGS, most_of_a_bag
from bayesmil.models.layout import Named
from bayesmil.models.model import Model
from bayesmil.models.priors.shrinkage import Shrinkage
from bayesmil.runtime import progress_bar

_BUDGETS = 2_500_000, 12_500_000
"""The `pass_cost` that a subset aims at; and then, if the warm-up finds that one too small."""
_COPIES = 2
"""Of the instances that the chains read: as they are standardised, and as they are multiplied."""
_OPTIONS = {"target_accept": PACE.acceptance, "max_length": 10}
"""What `sample_kwargs` may set. A run is at most `max_length` times the draws that it keeps."""
_MOST_WORK = 1_000_000_000
"""In `pass_cost`, for each of the `draws`: a run on large data goes on for about ten minutes."""
_USUAL_DRAWS, _FEWEST_KEPT, _KEPT_VALUES = 1000, (333, 100), (1e6, 3.33e6)
"""Of the usual draws a chain keeps the first number of values, or the first number of draws if that
is more; but then at most the second number of values, down to the second number of draws."""


@dataclass(frozen=True)
class Auto(Laplace):
    """A prior that prunes is defined by its evidence updates, so it is never sampled here."""

    tune: int
    chains: int
    sample_kwargs: Mapping[str, Any] = field(default_factory=dict)

    def memory(self, bags: Bags, n_columns: int, n_parameters: int) -> float:
        drawn = 3 * self.chains * self._kept(n_parameters) * n_parameters
        return Laplace.memory(replace(self, draws=0), bags, n_columns, n_parameters) + drawn

    def fit(self, model: Model[Shrinkage], data: Training, rng: np.random.Generator) -> Result:
        options, shape = self._options(), (self.chains, self._kept(model.prior.mean.size))
        quick = is_affordable(data.bags, len(data.coords["feature"]), len(data.tasks))
        sizes = [0] if quick else [_subset_size(data, budget) for budget in _BUDGETS]
        # Over large data, a mode that only starts the chains is not worth its last few passes.
        rough = sizes[0] and len(data.y) < MANY_BAGS and not model.prior.prunes
        search = replace(self, tol=max(self.tol, ROUGH["tol"])) if rough else self
        mode = search.find_mode(model, data)
        if model.prior.prunes:
            return self.around(mode, model, data, rng, shape)
        if not (quick or rough) and _is_worth_checking(model, data, mode):
            holds, weighed = self.check(mode, model, data, rng)
            if holds:
                fit = self.around(mode, model, data, rng, shape)
                return replace(fit, attrs={**fit.attrs, **weighed})
        return self._sampled(mode, model, data, rng, sizes, options)

    def _sampled(
        self,
        mode: Mode,
        model: Model[Shrinkage],
        data: Training,
        rng: np.random.Generator,
        sizes: list[int],
        options: Mapping[str, Any],
    ) -> Result:
        """On the first of these `sizes` of subset that stands for all instances, or the last."""
        width, kept = len(data.coords["feature"]), self._kept(model.prior.mean.size)
        pace = PACE._replace(acceptance=options["target_accept"])
        with progress_bar(self.progress, "Sampling", unit="draw") as bar:
            for most in dict.fromkeys(sizes):
                bar.total = bar.n + self.tune + self.draws
                likelihood = _likelihood(model, data, mode, most)
                chains = start_chains(likelihood, mode, model.pooling, self.chains, pace, rng)
                target = warm_up(chains, self.tune, bar.update)
                subsets = target.likelihood if isinstance(target.likelihood, Subsets) else None
                error = subsets.error(chains.state.theta) if subsets else 0
                if error < SUBSET_ERROR / 2:
                    break
            cost = chains.steps * pass_cost(_n_read(data, most), width, len(data.tasks))
            longest = min(options["max_length"] * kept, _MOST_WORK * self.draws // cost)
            found, length = run(
                chains,
                partial(_record, target.coordinates, _kept_values(data), rng),
                partial(_judge, model, data),
                draws=self.draws,
                kept=kept,
                # A longer run would not mend subsets that stand badly for their bags.
                longest=int(longest) if error < SUBSET_ERROR else 0,
                bar=bar,
            )
        theta = found["theta"]
        return Result.of_draws(
            model,
            data,
            theta,
            found,
            on_subsets=subsets.values(theta) if subsets else None,
            n_iter=len(mode.evidence_path),
            attrs={"inference": "hmc", "trajectories": length, **mode.attrs},
            groups={
                "evidence_path": evidence_path(mode, data),
                "sample_stats": draws_dataset({k: ((), found[k]) for k in STATISTICS}, {}),
            },
            log_prior=model.prior.log_density(model.layout.split(theta), found),
            log_evidence=mode.log_evidence,
        )

    def _kept(self, n_parameters: int) -> int:
        """The draws that each chain keeps. Those of a wide model are thinned to save memory."""
        most = np.clip(_FEWEST_KEPT[0] * n_parameters, *_KEPT_VALUES) // n_parameters
        return int(min(self.draws, max(most, _FEWEST_KEPT[1]) * max(self.draws / _USUAL_DRAWS, 1)))

    def _options(self) -> dict[str, Any]:
        if idle := sorted(set(self.sample_kwargs) - set(_OPTIONS)):
            raise ValueError(f"Of sample_kwargs, {idle} have no effect with inference='auto'.")
        options = _OPTIONS | dict(self.sample_kwargs)
        if not (0 < options["target_accept"] < 1 <= options["max_length"] < np.inf):
            raise ValueError(
                "In sample_kwargs, target_accept must lie between 0 and 1, and max_length must be "
                f"at least 1; got {dict(self.sample_kwargs)}."
            )
        return options


def _n_read(data: Training, most: int) -> int:
    return int((np.minimum(data.bags.sizes, most) if most else data.bags.sizes).sum())


def _subset_size(data: Training, budget: float) -> int:
    """The most instances of a bag; or zero for all, if a subset would not halve them."""
    most = most_of_a_bag(data, budget)
    return most if 2 * _n_read(data, most) <= data.bags.sizes.sum() else 0


def _likelihood(model: Model[Shrinkage], data: Training, mode: Mode, most: int) -> Held | Subsets:
    if most_of_a_bag(data, 0):  # They are not read sparse.
        require_memory(
            _COPIES * len(data.coords["feature"]) * _n_read(data, most),
            f"Laplace's intervals do not hold for these {len(data.y):,} bags, and sampling",
            'Use fewer features, or inference="laplace" for predictions alone.',
        )
    exact = LogLikelihood.of(model, data)
    return Subsets.near(exact, mode.point.theta[None], most) if most else Held(exact)


def _kept_values(data: Training) -> np.ndarray:
    """Where the kept bags are among a state's values, which go task after task."""
    return np.argsort(np.concatenate(data.members))[data.kept]


def _record(coordinates: Any, kept: np.ndarray, rng: np.random.Generator, state: State) -> Named:
    """A feature that is constant within a task has no weight there."""
    prior, theta = coordinates.prior, state.theta.astype(np.float32)
    theta[..., prior.layout["w"]] *= prior.varies
    found = coordinates.hyperparameters(state.theta, coordinates.tops(state.u, state.theta), rng)
    return found | {"theta": theta, "values": state.values[:, kept]}


def _judge(model: Model[Shrinkage], data: Training, found: Named) -> Mixing:
    """On all that the posterior of `idata_` will hold, and on the bags' likelihoods."""
    shown = user_variables(model, data, found["theta"]) | model.prior.hyperparameters(found)
    likelihood = model.likelihood_at(found["theta"][:, :, 0])
    pointwise = likelihood.log_density(found["values"], data.y[data.kept])
    return mixing([*(values for _, values in shown.values()), pointwise])


def _is_worth_checking(model: Model[Shrinkage], data: Training, mode: Mode) -> bool:
    """Whether the signal is clear, and each task has enough bags for what they determine."""
    likelihood, determined = model.likelihood.plain, mode.covariance.determined
    informative = [
        likelihood.n_informative(data.y[own]) * data.grouping.shares[own].mean()
        for own in data.members
    ]
    each = determined[1:].sum(axis=1) + determined[0].sum() / len(informative)
    return all(map(bags_suffice, informative, each)) and is_clear(model, data, mode)
