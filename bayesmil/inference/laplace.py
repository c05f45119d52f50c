"""Laplace's method with type-II evidence updates, for any model with a `Shrinkage` prior.

A Gaussian over the parameters has no wall: a step in the weights spreads the logits of a bag's many
negative instances, and the few that rise raise the bag. The true posterior lowers the intercept to
match. So the Gaussian here is over the weights and a bent intercept::

    b + bend * variance over instances of (w - mode)'x

The bend is such that the training bags' exact values agree, on average, with the linearised ones
on which the Gaussian rests. It is near 1/2 for large bags, and zero for bags of one.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from scipy.linalg import orth

from bayesmil.bags import Bags
from bayesmil.data.access import is_sparse
from bayesmil.data.training import Training
from bayesmil.inference.blockwise import CHECKED_DRAWS, score_gaps, some_instances, training_logits
from bayesmil.inference.checks.approximation import gaussian_holds
from bayesmil.inference.evidence import ROUGH, Mode, maximise_evidence
from bayesmil.inference.fit import Effort, Result, is_affordable
from bayesmil.inference.importance import draws_to_weigh, weigh
from bayesmil.inference.left_out import by_newton_step
from bayesmil.inference.log_likelihood import LogLikelihood
from bayesmil.inference.modes import best_mode
from bayesmil.inference.posteriors.draws import Draws
from bayesmil.models.layout import Layout
from bayesmil.models.model import Model
from bayesmil.models.priors.effects import Effects
from bayesmil.models.priors.fixed import Fixed
from bayesmil.models.priors.shrinkage import Shrinkage
from bayesmil.runtime import progress_bar

_LEAST_STAND_IN = 100
"""Where a covariance is too large to keep, this many draws give a logit's sd to within 7%."""
_MOST_DRAWN = 20_000_000
"""Of draws times parameters, for sparse bags, whose draws would dwarf their data."""
_BENDS = np.array([0, 1 / 16, 1 / 8, 1 / 4, 3 / 8, 1 / 2, 1])
"""The bend is interpolated among these."""
_CHECKED_RUNS, _RUN_INSTANCES = 12, 2_000
"""The bend is fitted on a few runs of bags, at the cost of a few steps of the search."""
GAIN_FROM_NOISE, _COST_OF_INTERCEPT = 0.5, 4
"""In log evidence. On random labels, the search gains up to the first for each determined weight.
The base rate pays nothing for an intercept, which for one task is left as a margin."""


@dataclass(frozen=True)
class Laplace(Effort):
    """One chain of independent draws, in random order."""

    draws: int
    max_iter: int
    tol: float
    progress: bool

    streams = True

    def memory(self, bags: Bags, n_columns: int, n_parameters: int) -> float:
        jacobians, drawn = len(bags) * n_columns, self.draws * n_parameters
        if is_sparse(bags):
            jacobians, drawn = 0, min(drawn, max(_MOST_DRAWN, 2 * _LEAST_STAND_IN * n_parameters))
        return 4 * (jacobians + min(len(bags), n_columns) ** 2 + drawn)

    def fit(self, model: Model[Shrinkage], data: Training, rng: np.random.Generator) -> Result:
        return self.around(self.find_mode(model, data), model, data, rng)

    def around(
        self,
        mode: Mode,
        model: Model[Shrinkage],
        data: Training,
        rng: np.random.Generator,
        shape: tuple[int, int] | None = None,
    ) -> Result:
        """Given a `shape` (chains, draws), they are kept as a sampler's are, in float32."""
        point, prior, kept = mode.point, mode.prior, data.kept
        most = max(_MOST_DRAWN // point.theta.size, 2 * _LEAST_STAND_IN)
        count = min(self.draws, most) if is_sparse(data.bags) else self.draws
        shape, dtype = (shape, np.float32) if shape else ((1, count), np.float64)
        # Mirrored pairs put the mean of the weights exactly on the mode.
        half = mode.covariance.sample(rng, (count := shape[0] * shape[1]) // 2)
        steps = np.concatenate([half, -half, np.zeros((count % 2, *half.shape[1:]))])
        rng.shuffle(steps)
        (theta, errors), sd = _bent(model, data, mode, steps), np.empty_like(point.theta)
        exact = is_affordable(data.bags[kept], len(data.coords["feature"]))
        logits, left_out = np.empty((count, len(kept))), np.empty(len(kept))
        for task, index in enumerate(data.members):
            factor = _factor(mode, task, half, rng)
            sd[task] = np.sqrt(np.einsum("ij,ij->j", factor, factor))
            rows, own = np.flatnonzero(np.isin(index, kept)), np.isin(kept, index)
            center, jacobian = point.values[task][rows], point.jacobians[task][rows]
            spread = jacobian @ factor.T
            if count_own := Layout(model.function.unused).size:  # They are held, as at the mode.
                spread -= spread @ (basis := orth(factor[:, -count_own:])) @ basis.T
            likelihood = model.likelihood_at(point.theta[task])
            variance = np.vecdot(spread, spread)
            left_out[own] = by_newton_step(
                likelihood, center, variance, data.y[index][rows], data.weights[index[rows]]
            )
            if not exact:
                logits[:, own] = center + steps[:, task] @ jacobian.T
        moments = theta.mean(axis=0), sd
        if mode.path:
            moments = mode.path.spread(theta, point.theta, steps, sd, rng)
        draws = theta.astype(dtype, copy=False).reshape(*shape, *theta.shape[1:])
        posterior = Draws(model.function, data.tasks, draws)

        learned, determined = {"precision": prior.precision[None, None]}, mode.covariance.determined
        if prior.learns and not prior.prunes:
            learned["scale"] = np.full((1, 1), np.sqrt(prior.common))
        if prior.likeness.size:
            learned["likeness"] = mode.likeness(rng, shape)
        return Result(
            posterior=posterior,
            logits=training_logits(posterior, data.bags[kept])
            if exact
            else logits.reshape(*shape, -1),
            best=point.theta,
            n_iter=len(mode.evidence_path),
            attrs={
                "inference": "laplace",
                **mode.attrs,
                "determined_parameters": float(determined.sum()),
                "linearisation_error": float(np.average(errors, weights=[*map(len, data.labels)])),
                "pruned": int(prior.prunes),
                "unclear_signal": int(not is_clear(model, data, mode)),
                "linearised_log_likelihood": int(not exact),
            },
            groups={"evidence_path": evidence_path(mode, data)},
            by_task={
                "determined_parameters": determined[1:].sum(axis=1) + determined[0].sum() / len(sd),
                "linearisation_error": errors,
                "learned_precisions": prior.varies.sum(axis=1) * prior.learns,
            },
            hyperparameters=prior.hyperparameters(learned),
            moments=moments,
            given_focus=(point.theta, sd),
            borrowed=prior.borrowed(learned["likeness"]) if prior.likeness.size else None,
            log_evidence=mode.log_evidence,
            left_out=np.where(data.alone, left_out, np.nan),
        )

    def check(
        self, mode: Mode, model: Model[Shrinkage], data: Training, rng: np.random.Generator
    ) -> tuple[bool, dict[str, float]]:
        """Whether the Gaussian holds on all instances, and what its importance weights show."""
        steps = mode.covariance.sample(rng, draws_to_weigh(data))
        theta, errors = _bent(model, data, mode, steps)
        found = weigh(model, data, mode, steps, theta)
        return gaussian_holds(errors.max(), **found), found

    def find_mode(self, model: Model[Shrinkage], data: Training) -> Mode:
        with progress_bar(self.progress, "Finding the mode") as bar:
            return best_mode(model, data, max_iter=self.max_iter, tol=self.tol, on_step=bar.update)


def evidence_path(mode: Mode, data: Training) -> xr.Dataset:
    """The group of that name."""
    variables = {
        "log_evidence": ("step", mode.evidence_path),
        "precision": (("step", "feature"), mode.precision_path),
    }
    steps = np.arange(1, len(mode.evidence_path) + 1)
    return xr.Dataset(variables, {"step": steps, "feature": data.coords["feature"]})


def is_clear(model: Model[Any], data: Training, mode: Mode) -> bool:
    """Whether the evidence beats the base rate by more than fitting the precisions explains."""
    if not mode.prior.learns:
        return True
    base = sum(model.likelihood.plain.baseline(t.y, t.weights) @ t.weights for t in data.labels)
    margin = _COST_OF_INTERCEPT * (len(data.labels) - 1)
    if (coding := model.function.coding) is not None or data.grouping.has_effect:
        # The features must beat covariates and groups too, whose evidence pays for its intercepts.
        start = model.prior
        alone = Fixed.initial(
            start.layout, start.varies & False, start.others, Effects.of(coding, start.scales)
        )
        evidence = maximise_evidence(LogLikelihood.of(model, data), alone, **ROUGH).log_evidence
        base = max(base, evidence + margin + _COST_OF_INTERCEPT)
    fitted = mode.covariance.determined[:, model.layout["w"]].sum()
    return mode.log_evidence - base > GAIN_FROM_NOISE * fitted - margin


def _factor(mode: Mode, task: int, stand_in: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """``F``, with ``F'F`` the covariance of one task's parameters."""
    if (factor := mode.covariance.factor(task)) is not None:
        return factor
    if len(stand_in) < _LEAST_STAND_IN:
        stand_in = mode.covariance.sample(rng, _LEAST_STAND_IN)
    return stand_in[:, task] / np.sqrt(len(stand_in))


def _bent(
    model: Model[Any], data: Training, mode: Mode, steps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The draws for these `steps` (draw, task, parameter), and each task's linearisation error."""
    theta, errors = mode.point.theta + steps, np.empty(len(data.tasks))
    for task in range(len(errors)):
        drop, errors[task] = _bend(model, data, mode, task, steps[:, task])
        theta[:, task, model.layout["b"]] -= drop[:, None]
    return theta, errors


def _bend(
    model: Model[Any], data: Training, mode: Mode, task: int, steps: np.ndarray
) -> tuple[np.ndarray, float]:
    """How far each draw's intercept drops, and the gap in probability that remains on average."""
    bags, function = data.bags[data.members[task]], model.function
    block = some_instances(model.predictor, data, task)
    spread = model.predictor.logits(block, function.layout.split(steps)).var(axis=1)

    some = np.unique(np.linspace(0, len(steps) - 1, CHECKED_DRAWS).astype(int))
    firsts = np.linspace(0, len(bags), _CHECKED_RUNS, endpoint=False).astype(int)
    run = np.arange(max(_RUN_INSTANCES // int(bags.sizes.mean()), 1))
    wanted = np.isin(np.arange(len(bags)), firsts[:, None] + run)
    arguments = mode.point.theta[task] + steps[some], np.outer(_BENDS, spread[some])
    exact = data.sources[task].sample(wanted, function.lowered, *arguments)
    rows = np.flatnonzero(wanted)
    linearised = mode.point.values[task][rows] + steps[some] @ mode.point.jacobians[task][rows].T
    y = data.labels[task].y[rows]
    likelihood = model.likelihood_at(mode.point.theta[task])
    gaps = score_gaps(likelihood, exact, linearised, y)
    bend = np.interp(0, gaps.mean(axis=(1, 2)), _BENDS)
    k = min(int(np.searchsorted(_BENDS, bend, side="right")), len(_BENDS) - 1)
    share = (bend - _BENDS[k - 1]) / (_BENDS[k] - _BENDS[k - 1])
    return bend * spread, float(np.abs((1 - share) * gaps[k - 1] + share * gaps[k]).mean())
