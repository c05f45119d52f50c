"""Let each task choose between a prior that others taught it, and one that it learns alone.

With even odds beforehand, task t borrows with the probability::

    sigmoid(log p(y_t | the taught precisions) - log p(y_t | one learned scale))

That share of its draws comes from the fit under the taught prior, and the rest from a fit alone.
The second evidence is that of a ridge prior: with a precision for each feature, Laplace's evidence
would not pay for fitting them, and a small task would always seem best alone.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit

from bayesmil.data.training import Training
from bayesmil.inference.blockwise import training_logits
from bayesmil.inference.evidence import ROUGH
from bayesmil.inference.fit import Fit, Method
from bayesmil.inference.starts import best_mode
from bayesmil.models.model import Model
from bayesmil.models.priors.fixed import Fixed
from bayesmil.models.priors.ridge import Ridge
from bayesmil.models.priors.shrinkage import Shrinkage
from bayesmil.runtime import progress_bar

_NEARLY_ALL = 0.98
"""Beyond this share, a fit alone would change nothing that shows, and is not made."""


@dataclass(frozen=True)
class Borrowing:
    """`alone` is the kind of prior under which `method` fits a task by itself."""

    method: Method
    alone: type[Shrinkage]
    progress: bool

    def fit(self, model: Model[Shrinkage], data: Training, rng: np.random.Generator) -> Fit:
        fit, shares = self.method.fit(model, data, rng), np.ones(len(data.tasks))
        precision = np.median(fit.hyperparameters["precision"][1], axis=(0, 1))
        means = model.layout.split(model.prior.mean)["w"] + (fit.shared[0] if fit.shared else 0)
        with progress_bar(self.progress, "Weighing what to borrow", len(shares), "task") as bar:
            for task, mean in enumerate(means):
                own, taught = data.of_task(task), _of_task(model, task, Fixed)
                rivals = (
                    replace(taught, prior=taught.prior.at(precision, mean)),
                    _of_task(model, task, Ridge),
                )
                first, second = (best_mode(each, own, **ROUGH).log_evidence for each in rivals)
                if (share := expit(first - second)) < _NEARLY_ALL:
                    alone = self.method.fit(_of_task(model, task, self.alone), own, rng)
                    fit, shares[task] = _mixed(fit, alone, data, task, share, rng), share
                bar.update()
        return replace(fit, borrowing=shares)


def _of_task(model: Model[Shrinkage], task: int, kind: type[Shrinkage]) -> Model[Any]:
    """The model of one task, under a new prior of this `kind`."""
    prior, own = model.prior, slice(task, task + 1)
    means = model.layout.split(prior.mean[own])
    others = {name: normal._replace(mean=means[name]) for name, normal in prior.others.items()}
    predictor: Any = model.predictor
    return replace(
        model,
        predictor=predictor.of_task(task),
        prior=kind.initial(prior.layout, prior.varies[own], others, prior.effects),
    )


def _mixed(
    fit: Fit, alone: Fit, data: Training, task: int, share: float, rng: np.random.Generator
) -> Fit:
    """`fit`, with all but a `share` of one task's draws taken from `alone`."""
    theta, logits, count = fit.posterior.theta, fit.logits, fit.posterior.shape[1]
    mean, sd = (np.array(values) for values in fit.mean_and_sd)
    draws = np.flatnonzero(rng.permutation(count) >= round(share * count))
    theta[:, draws, task] = alone.posterior.theta[:, draws, 0]

    bags, left_out = np.flatnonzero(np.isin(data.kept, data.members[task])), fit.left_out
    if len(data.kept) == len(data.y):
        logits[:, draws[:, None], bags] = alone.logits[:, draws]
        assert left_out is not None
        assert alone.left_out is not None
        left_out[bags] = share * left_out[bags] + (1 - share) * alone.left_out
    elif len(bags):
        own = training_logits(alone.posterior, data.bags[data.kept[bags]])
        logits[:, draws[:, None], bags] = own[:, draws]

    taken, (own_mean, own_sd) = len(draws) / count, (values[0] for values in alone.mean_and_sd)
    between = taken * (1 - taken) * (mean[task] - own_mean) ** 2
    sd[task] = np.sqrt((1 - taken) * sd[task] ** 2 + taken * own_sd**2 + between)
    mean[task] += taken * (own_mean - mean[task])
    for name, values in fit.by_task.items() if share < 0.5 else ():
        values[task] = alone.by_task[name][0] if name in alone.by_task else values[task]
    if (stats := fit.groups.get("sample_stats")) is not None and "diverging" in stats:
        stats["diverging"].values[:, draws] |= alone.groups["sample_stats"]["diverging"].values[
            :, draws
        ]
    return replace(fit, moments=(mean, sd) if fit.moments else None)
