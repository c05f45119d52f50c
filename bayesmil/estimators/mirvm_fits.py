"""Run one inference method on a MIRVM problem, and express the result as fitted attributes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import expit

from bayesmil.bags.segments import batches
from bayesmil.estimators.batching import training_logits
from bayesmil.estimators.problem import Problem
from bayesmil.estimators.runtime import progress_bar
from bayesmil.inference import idata
from bayesmil.inference.laplace import fit_laplace
from bayesmil.inference.nuts import Sampler
from bayesmil.inference.predictive import (
    GaussianNoisyOr,
    Predictive,
    SampledNoisyOr,
    left_out_logits,
    moderated,
)
from bayesmil.models.noisy_or import Design, fisher_weights

SELECT_ABOVE = 2.5
"""A feature is selected when its weight is this many posterior standard deviations from zero."""
_LEAST_STAND_IN = 100
_MANY_INSTANCES, _MANY_BAGS = 100_000, 500
_CHECKED_VALUES, _CHECKED_DRAWS = 500_000, 32


@dataclass(frozen=True)
class SharedMean:
    """The tasks' common weights, and the share of the prior variance that is common."""

    mean: np.ndarray
    variance: np.ndarray
    pooling: np.ndarray


@dataclass(frozen=True)
class Solution:
    """What either inference method found, on standardised features.

    `draws` has shape (chain, draw, task, parameter), `mean` and `sd` have (task, parameter),
    `precision` has (chain, draw, feature), and `logits` has (chain, draw, kept bag).
    """

    predictive: Predictive
    draws: np.ndarray
    mean: np.ndarray
    sd: np.ndarray
    precision: np.ndarray
    logits: np.ndarray
    shared: SharedMean | None
    pruned: bool
    groups: Mapping[str, xr.Dataset]
    attrs: Mapping[str, Any]
    attributes: Mapping[str, Any]


def solve_laplace(
    problem: Problem,
    rng: np.random.Generator,
    *,
    draws: int,
    max_iter: int,
    tol: float,
    progress: bool,
) -> Solution:
    """The Gaussian at the mode, with one chain of independent draws."""
    with progress_bar(progress, "Fitting MIRVM") as bar:
        fit = fit_laplace(
            problem.tasks,
            problem.prior,
            max_iter=max_iter,
            tol=tol,
            on_step=bar.update,
            dear_passes=problem.bags.sizes.sum() >= _MANY_INSTANCES
            and len(problem.y) >= _MANY_BAGS,
        )
    # Mirrored pairs put the mean of the draws exactly on the mode.
    half = fit.covariance.sample(rng, draws // 2)
    theta = np.concatenate([half, -half, np.zeros((draws % 2, *half.shape[1:]))])[None]
    theta += fit.mode.theta

    kept = idata.kept_bags(len(problem.y))
    posteriors: list[Predictive] = []
    left_out, stand_in = np.empty(len(kept)), half
    logits, sd = np.empty((draws, len(kept))), np.empty_like(fit.mode.theta)
    for t, (index, scaling) in enumerate(zip(problem.members, problem.scalings, strict=True)):
        factor = fit.covariance.factor(t)
        if factor is None:
            if len(stand_in) < _LEAST_STAND_IN:
                stand_in = fit.covariance.sample(rng, _LEAST_STAND_IN)
            factor = stand_in[:, t] / np.sqrt(len(stand_in))
        sd[t] = np.sqrt(np.einsum("ij,ij->j", factor, factor))
        posteriors.append(GaussianNoisyOr(scaling, fit.mode.theta[t], factor, theta[:, :, t]))
        rows = np.flatnonzero(np.isin(index, kept))
        center, jacobian = fit.mode.logits[t][rows], fit.mode.jacobians[t][rows]
        spread = half[:, t] @ jacobian.T
        own = np.isin(kept, index)
        logits[:, own] = center + np.vstack([spread, -spread, np.zeros((draws % 2, len(rows)))])
        left_out[own] = _left_out_proba(center, jacobian @ factor.T, problem.y[index][rows])

    path = xr.Dataset(
        {
            "log_evidence": ("step", fit.evidence_path),
            "precision": (("step", "feature"), fit.precision_path),
        },
        {"step": np.arange(1, len(fit.evidence_path) + 1), "feature": problem.coords["feature"]},
    )
    shared = None
    if fit.prior.common[0]:
        variance = (fit.prior.variance * (1 - fit.covariance.determined))[0, :-2]
        pooling = np.full((1, draws), fit.prior.common[0] / fit.prior.common.sum())
        shared = SharedMean(fit.mode.u[0, :-2], variance, pooling)
    return Solution(
        shared=shared,
        predictive=problem.joined(posteriors),
        draws=theta,
        mean=fit.mode.theta,
        sd=sd,
        precision=np.broadcast_to(fit.prior.precision, (1, draws, len(fit.prior.local))),
        logits=logits[None],
        pruned=fit.prior.kind == "ard",
        groups={"evidence_path": path},
        attrs={
            "inference": "laplace",
            "converged": int(fit.converged),
            "determined_parameters": float(fit.covariance.determined.sum()),
            "linearisation_error": _linearisation_error(problem, theta[0], kept, logits),
        },
        attributes={
            "_left_out": left_out,
            "log_evidence_": fit.log_evidence,
            "n_iter_": len(fit.evidence_path),
            "precision_": fit.prior.precision,
        },
    )


def _left_out_proba(logits: np.ndarray, spread: np.ndarray, y: np.ndarray) -> np.ndarray:
    variance, curvature = np.einsum("ij,ij->i", spread, spread), fisher_weights(logits)
    without = left_out_logits(logits, variance, expit(logits) - y, curvature)
    return moderated(without, variance / (1 - curvature * variance).clip(min=1e-6))


def _linearisation_error(
    problem: Problem, theta: np.ndarray, kept: np.ndarray, linearised: np.ndarray
) -> float:
    """The mean gap between linearised and exact bag probabilities, on a few draws and bags."""
    order = np.random.default_rng(0).permutation(len(kept))
    most = max(_CHECKED_VALUES // problem.bags.n_features, 2_000)
    columns = order[next(batches(problem.bags.sizes[kept[order]], most))]
    gaps = []
    for t, (index, scaling) in enumerate(zip(problem.members, problem.scalings, strict=True)):
        if len(own := columns[np.isin(kept[columns], index)]):
            exact = Design(problem.bags[kept[own]], scaling).bag_logits(theta[:_CHECKED_DRAWS, t])
            gaps.append(np.abs(expit(exact) - expit(linearised[:_CHECKED_DRAWS, own])))
    return float(np.concatenate(gaps, axis=1).mean())


def solve_nuts(problem: Problem, rng: np.random.Generator, sampler: Sampler) -> Solution:
    """Draws from the PyMC model, precisions included."""
    prior = problem.prior
    shape = (
        prior.kind,
        prior.learn_size,
        bool(prior.common[0]),
        prior.mean.shape,
        "task" in problem.coords,
    )
    posterior, stats = sampler.run(("noisy-or", *shape), problem.graph, problem.graph_data(), rng)
    theta = problem.parameters(posterior)
    precision = np.broadcast_to(prior.precision, (*theta.shape[:2], len(prior.local)))
    if prior.kind != "fixed":
        precision = np.where(prior.local > 0, posterior["precision"], np.inf)
    predictive = problem.joined(
        [SampledNoisyOr(scaling, theta[:, :, t]) for t, scaling in enumerate(problem.scalings)]
    )
    shared = None
    if prior.common[0]:
        common = posterior["w_shared"] * (prior.local > 0)
        shared = SharedMean(common.mean(axis=(0, 1)), common.var(axis=(0, 1)), posterior["pooling"])
    return Solution(
        shared=shared,
        predictive=predictive,
        draws=theta,
        mean=theta.mean(axis=(0, 1)),
        sd=theta.std(axis=(0, 1)),
        precision=precision,
        logits=training_logits(predictive, problem.bags),
        pruned=False,
        groups={"sample_stats": stats},
        attrs={"inference": "nuts"},
        attributes={
            "n_iter_": sampler.tune + sampler.draws,
            "precision_": np.median(precision, axis=(0, 1)),
        },
    )


def fitted_attributes(
    problem: Problem, solution: Solution, rng: np.random.Generator
) -> dict[str, Any]:
    """The estimator's results, in the user's units."""
    by_task = problem.task_names is not None
    variables = problem.variables(solution.draws)
    variables["precision"] = (("feature",), solution.precision)
    if solution.shared is not None:
        variables["pooling"] = ((), solution.shared.pooling)
    kept = idata.kept_bags(len(problem.y))
    groups = {
        "posterior": idata.draws_dataset(variables, problem.coords),
        **idata.pointwise_groups(
            solution.logits, problem.y[kept], problem.coords["bag"][kept], rng
        ),
        **solution.groups,
    }

    mean, sd = solution.mean[:, :-2], solution.sd[:, :-2]
    support = sd > 0 if solution.pruned else np.abs(mean) > SELECT_ABOVE * sd
    support = support & problem.prior.varies
    coef, intercept, size_coef = problem.in_user_units(solution.mean)
    return {
        "_predictive": solution.predictive,
        "idata_": idata.assemble(groups, n_bags=len(problem.y), **solution.attrs),
        "coef_": coef,
        "_coef_sd": problem.in_user_units(solution.sd)[0],
        "intercept_": intercept if by_task else float(intercept),
        "bag_size_coef_": size_coef if by_task else float(size_coef),
        "support_": support if by_task else support[0],
        **solution.attributes,
        **(_task_attributes(problem, solution) if by_task else {}),
    }


def _task_attributes(problem: Problem, solution: Solution) -> dict[str, Any]:
    """The tasks' names, and the prior that they imply for the weights of a new task."""
    variance, seen = 1 / solution.attributes["precision_"], problem.prior.varies.any(axis=0)
    # Nothing was learned about a feature that never varied, so it gets a typical variance.
    variance[~seen] = np.median(variance[seen]) if seen.any() else 1
    mean, pooling = problem.prior.mean[:, :-2].mean(axis=0), 0.0
    if (shared := solution.shared) is not None:
        mean, pooling = shared.mean, float(shared.pooling.mean())
        variance += shared.variance
    with np.errstate(divide="ignore"):
        learned: dict[str, Any] = {"precision": 1 / variance, "prior_mean": mean}
    if problem.prior.learn_size:
        learned["bag_size"] = float(solution.mean[:, -1].mean())
    return {"tasks_": problem.task_names, "pooling_": pooling, "_learned_prior": learned}
