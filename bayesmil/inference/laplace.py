"""Laplace's method with type-II evidence updates, for any model with a `Shrinkage` prior."""

from dataclasses import dataclass

import numpy as np
import xarray as xr
from scipy.special import expit

from bayesmil.bags import Bags
from bayesmil.data.access import block_spans, is_sparse
from bayesmil.data.training import Training
from bayesmil.inference.evidence import Mode, maximise_evidence
from bayesmil.inference.fit import Fit, Method
from bayesmil.inference.gaussian import left_out_logits
from bayesmil.inference.log_likelihood import LogLikelihood
from bayesmil.inference.posteriors.draws import Draws
from bayesmil.inference.posteriors.linearised import Linearised, moderated
from bayesmil.models.layout import Labelled
from bayesmil.models.model import Model
from bayesmil.models.priors.shrinkage import Shrinkage
from bayesmil.runtime import progress_bar

_LEAST_STAND_IN = 100
"""Where a covariance is too large to keep, this many draws give a logit's sd to within 7%."""
_MANY_INSTANCES, _MANY_BAGS = 100_000, 500
"""From here on a pass costs more than the algebra, and the posterior is nearly Gaussian."""
_CHECKED_VALUES, _CHECKED_DRAWS = 500_000, 32
"""The linearisation is checked on this much, which costs about as much as one step."""


@dataclass(frozen=True)
class Laplace(Method):
    """The Gaussian at the mode, with one chain of independent draws."""

    draws: int
    max_iter: int
    tol: float
    progress: bool

    streams = True

    def memory(self, bags: Bags, n_columns: int, n_parameters: int) -> float:
        jacobians = 0 if is_sparse(bags) else len(bags) * n_columns
        return 4 * (jacobians + min(len(bags), n_columns) ** 2 + self.draws * n_parameters)

    def fit(self, model: Model[Shrinkage], data: Training, rng: np.random.Generator) -> Fit:
        with progress_bar(self.progress, "Finding the mode") as bar:
            mode = maximise_evidence(
                LogLikelihood.of(model, data),
                model.prior,
                max_iter=self.max_iter,
                tol=self.tol,
                on_step=bar.update,
                spare_passes=data.bags.sizes.sum() >= _MANY_INSTANCES and len(data.y) >= _MANY_BAGS,
            )
        point, prior = mode.point, mode.prior
        # Mirrored pairs put the mean of the draws exactly on the mode.
        half = mode.covariance.sample(rng, self.draws // 2)
        theta = np.concatenate([half, -half, np.zeros((self.draws % 2, *half.shape[1:]))])
        factor = _factors(mode, half, rng)

        logits, left_out = np.empty((self.draws, len(data.kept))), np.empty(len(data.kept))
        for t, index in enumerate(data.members):
            rows, own = np.flatnonzero(np.isin(index, data.kept)), np.isin(data.kept, index)
            center, jacobian = point.values[t][rows], point.jacobians[t][rows]
            spread = half[:, t] @ jacobian.T
            logits[:, own] = center + np.vstack([spread, -spread, 0 * spread[: self.draws % 2]])
            left_out[own] = _left_out(model, center, jacobian @ factor[t].T, data.y[index][rows])
        theta += point.theta

        hyperparameters: Labelled = {"precision": (("feature",), prior.precision[None, None])}
        shared, w = None, (0, model.layout["w"])
        if prior.shares_mean:
            hyperparameters["pooling"] = (), np.full((1, 1), prior.common[0] / prior.common.sum())
            shared = point.u[w], (prior.variance * (1 - mode.covariance.determined))[w]
        return Fit(
            posterior=Linearised(model.function, data.tasks, theta[None], point.theta, factor),
            logits=logits[None],
            best=point.theta,
            n_iter=len(mode.evidence_path),
            attrs={
                "inference": "laplace",
                "converged": int(mode.converged),
                "determined_parameters": float(mode.covariance.determined.sum()),
                "linearisation_error": _linearisation_error(model, data, theta, logits),
            },
            groups={"evidence_path": _path(mode, data)},
            hyperparameters=hyperparameters,
            moments=(point.theta, np.sqrt(np.einsum("tij,tij->tj", factor, factor))),
            shared=shared,
            pruned=prior.prunes,
            log_evidence=mode.log_evidence,
            left_out=left_out,
        )


def _factors(mode: Mode, stand_in: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each task's ``F``, with ``F'F`` its covariance, padded with zeros to one shape."""
    factors = []
    for task in range(len(mode.point.theta)):
        if (factor := mode.covariance.factor(task)) is None:
            if len(stand_in) < _LEAST_STAND_IN:
                stand_in = mode.covariance.sample(rng, _LEAST_STAND_IN)
            factor = stand_in[:, task] / np.sqrt(len(stand_in))
        factors.append(factor)
    return Linearised.stacked(factors)


def _path(mode: Mode, data: Training) -> xr.Dataset:
    variables = {
        "log_evidence": ("step", mode.evidence_path),
        "precision": (("step", "feature"), mode.precision_path),
    }
    steps = np.arange(1, len(mode.evidence_path) + 1)
    return xr.Dataset(variables, {"step": steps, "feature": data.coords["feature"]})


def _left_out(
    model: Model[Shrinkage], logits: np.ndarray, spread: np.ndarray, y: np.ndarray
) -> np.ndarray:
    variance = np.einsum("ij,ij->i", spread, spread)
    score, weight = model.likelihood.score(logits, y), model.likelihood.weight(logits, y)
    return moderated(*left_out_logits(logits, variance, score, weight))


def _linearisation_error(
    model: Model[Shrinkage], data: Training, theta: np.ndarray, linearised: np.ndarray
) -> float:
    """The mean gap between linearised and exact bag probabilities, on a few draws and bags."""
    order = np.random.default_rng(0).permutation(len(data.kept))
    most = max(_CHECKED_VALUES // len(data.coords["feature"]), 2_000)
    chosen = order[next(block_spans(data.bags.sizes[data.kept[order]], most))]
    few = Draws(model.function, data.tasks, theta[None, :_CHECKED_DRAWS])
    exact = few.logits(data.bags[data.kept[chosen]], "bag")
    return float(np.abs(expit(exact) - expit(linearised[:_CHECKED_DRAWS, chosen])).mean())
