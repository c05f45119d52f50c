"""Let each task choose between a prior that others taught it, and one that it learns alone.

From even odds, task t borrows with the probability::

    sigmoid(log p(y_t | the other tasks' posterior) - log p(y_t | one learned scale))

That share of its draws comes from the fit under the taught prior, and the rest from a fit alone.
The first evidence is that of a `Taught` prior, so that a task is not judged by what it has taught
itself. Among few tasks its labels also sway the others' draws, so a close case is judged again
by a fit that has not seen them. The second is that of a ridge prior: with a precision for each
feature, Laplace's evidence would not pay for fitting them, and a small task would always seem best
alone.

Others that have learned nothing teach that nothing matters, which a few labels cannot refute. So
the odds beforehand fall with the `clarity` of what they teach.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit, logit, logsumexp

from bayesmil.data.training import Training
from bayesmil.inference.blockwise import training_logits
from bayesmil.inference.evidence import ROUGH
from bayesmil.inference.fit import Effort, Result
from bayesmil.inference.modes import best_mode
from bayesmil.models.model import Model
from bayesmil.models.priors.effects import Effects
from bayesmil.models.priors.fixed import Fixed
from bayesmil.models.priors.ridge import Ridge
from bayesmil.models.priors.shrinkage import Shrinkage
from bayesmil.models.priors.taught import Taught
from bayesmil.runtime import progress_bar

_NEARLY_ALL = 0.98
"""Beyond this share, a fit alone would change nothing that shows, and is not made."""
_CLEAR = 4.0
"""The `clarity` from which the odds are even."""
_FEW_TASKS, _SWAYED = 4, 10.0
"""Among so few, a task's own labels can raise the log odds that it borrows, by less than this."""
_TEACHING_DRAWS = 500
"""They give the variance of any bag's value to within 6%."""


@dataclass(frozen=True)
class Borrowing(Effort):
    """`alone` is the kind of prior under which `method` fits a task by itself."""

    method: Effort
    alone: type[Shrinkage]
    progress: bool

    def fit(self, model: Model[Shrinkage], data: Training, rng: np.random.Generator) -> Result:
        fit = self.method.fit(model, data, rng)
        if fit.borrowed is None:
            fit = replace(fit, borrowed=np.ones(fit.posterior.theta.shape[:3]))
        draws = fit.posterior.theta.reshape(-1, *model.prior.mean.shape)
        draws = draws[:: 1 + len(draws) // _TEACHING_DRAWS].copy()
        count = len(data.tasks)
        with progress_bar(self.progress, "Weighing what to borrow", count, "task") as bar:
            for task in range(count):
                own, plain = data.of_task(task), _of_task(model, task, Ridge)
                # With one label, alone it would learn nothing of the weights.
                if len(np.unique(own.y, axis=0)) == 1:
                    continue
                rival = best_mode(plain, own, **ROUGH).log_evidence
                log_odds = _support(model, plain, own, np.delete(draws, task, axis=1)) - rival
                if 1 < count <= _FEW_TASKS and -logit(_NEARLY_ALL) < log_odds < _SWAYED:
                    others = np.delete(_draws_without(model, data, task), task, axis=1)
                    log_odds = _support(model, plain, own, others) - rival
                if (share := expit(log_odds)) < _NEARLY_ALL:
                    alone = self.method.fit(_of_task(model, task, self.alone), own, rng)
                    fit = _mixed(fit, alone, data, task, share, rng)
                bar.update()
        if fit.log_prior:  # That of the other parameters is the same in both parts.
            mixed = Shrinkage.log_density(model.prior, model.layout.split(fit.posterior.theta), {})
            fit = replace(fit, log_prior={**fit.log_prior, **mixed})
        return fit


def _support(model: Model[Any], plain: Model[Any], own: Training, others: np.ndarray) -> float:
    """One task's log evidence under what the `others`' draws teach, plus the prior's log odds."""
    prior = Taught.by(others, plain.prior) if others.size else model.prior
    if others.size:
        uncorrelated = Fixed.like(plain.prior).at(prior.precision, np.zeros(1))
        model = replace(plain, prior=prior if model.prior.likeness.size else uncorrelated)
    doubt = min(getattr(prior, "clarity", np.inf) ** 2 - _CLEAR**2, 0) / 2
    return best_mode(model, own, **ROUGH).log_evidence + doubt


def _draws_without(model: Model[Shrinkage], data: Training, task: int) -> np.ndarray:
    """From Laplace's Gaussian, had this task's labels no weight: (draw, task, parameter)."""
    bags = data.bags[:]
    bags._weights = data.sample_weights * np.where(data.tasks.index(bags) == task, 1e-9, 1)
    mode = best_mode(model, replace(data, bags=bags), **ROUGH)
    return mode.point.theta + mode.covariance.sample(np.random.default_rng(0), _TEACHING_DRAWS)


def _of_task(model: Model[Shrinkage], task: int, kind: type[Shrinkage]) -> Model[Any]:
    """The model of one task, under a new prior of this `kind`."""
    prior, own = model.prior, slice(task, task + 1)
    means = model.layout.split(getattr(prior, "usual", prior.mean)[own])
    effects = Effects.of(model.function.coding, prior.scales)
    others = {name: normal._replace(mean=means[name]) for name, normal in prior.others.items()}
    predictor: Any = model.predictor
    return replace(
        model,
        predictor=predictor.of_task(task),
        prior=kind.initial(prior.layout, prior.varies[own], others, effects, scales=prior.scales),
    )


def _mixed(
    fit: Result, alone: Result, data: Training, task: int, share: float, rng: np.random.Generator
) -> Result:
    """`fit`, with all but a `share` of one task's draws taken from `alone`."""
    theta, logits, shape = fit.posterior.theta, fit.logits, fit.posterior.shape
    count = shape[0] * shape[1]
    taken = (rng.permutation(count) >= round(share * count)).reshape(shape)
    # Fits of different widths keep different numbers of draws.
    places = np.arange(count)[taken.ravel()] * np.prod(alone.posterior.shape) // count

    def drawn(values: np.ndarray) -> np.ndarray:
        return values.reshape(-1, *values.shape[2:])[places]

    assert fit.borrowed is not None
    fit.borrowed[taken, task] = 0
    theta[taken, task] = drawn(alone.posterior.theta)[:, 0]
    bags, left_out = np.isin(data.kept, data.members[task]), fit.left_out
    if len(data.kept) == len(data.y):
        logits[taken[..., None] & bags] = drawn(alone.logits).ravel()
        assert left_out is not None
        assert alone.left_out is not None
        both = np.array([left_out[bags], alone.left_out])
        left_out[bags] = logsumexp(both, axis=0, b=[[share], [1 - share]])
    elif bags.any():
        own = training_logits(alone.posterior, data.bags[data.kept[bags]])
        logits[taken[..., None] & bags] = drawn(own).ravel()

    for name in ("moments", "given_focus") if fit.moments else ():
        (mean, sd), part = map(np.array, getattr(fit, name)), taken.mean()
        (own_mean,), (own_sd,) = getattr(alone, name) or alone.mean_and_sd
        between = part * (1 - part) * (mean[task] - own_mean) ** 2
        sd[task] = np.sqrt((1 - part) * sd[task] ** 2 + part * own_sd**2 + between)
        mean[task] += part * (own_mean - mean[task])
        fit = replace(fit, **{name: (mean, sd)})  # type: ignore[arg-type]
    for name, values in fit.by_task.items() if share < 0.5 else ():
        values[task] = alone.by_task[name][0] if name in alone.by_task else values[task]
    if "sample_stats" in fit.groups and "sample_stats" in alone.groups:
        diverging = alone.groups["sample_stats"]["diverging"].to_numpy()
        fit.groups["sample_stats"]["diverging"].values[taken] |= drawn(diverging)

    log_prior = dict(fit.log_prior)
    for name in {"coef", "correlation"} & {*log_prior} if len(data.tasks) == 1 else ():
        log_prior[name] = _only(~taken, log_prior[name][~taken])
    for name in {"scale", "precision"} & {*alone.log_prior} if log_prior else ():
        own = _only(taken, drawn(alone.log_prior[name]))
        log_prior[f"{name}_alone"] = log_prior.get(f"{name}_alone", 0) + own
    return replace(fit, log_prior=log_prior)


def _only(own: np.ndarray, density: np.ndarray) -> np.ndarray:
    """A log prior that only its `own` draws have. The others get its mean, so that scaling it
    changes that part of the mixture, and not the shares."""
    full = np.full(own.shape, density.mean() if density.size else 0.0)
    full[own] = density
    return full
