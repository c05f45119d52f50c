"""The log-likelihood of all tasks, linearised at a point."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bayesmil.bags.matrices import Matrix
from bayesmil.data.blocks import Block
from bayesmil.data.centred import columns, with_last_column
from bayesmil.data.sources import Source
from bayesmil.data.training import Training
from bayesmil.inference.gaussian import Curvature
from bayesmil.models.likelihoods.outcome import Outcome
from bayesmil.models.model import BagFunction, Model
from bayesmil.models.parts import Likelihood
from bayesmil.models.priors.shrinkage import Shrinkage


@dataclass(frozen=True)
class Point:
    """The likelihood at the offsets `u`; `theta` has shape (tasks, parameters)."""

    u: np.ndarray
    theta: np.ndarray
    values: list[np.ndarray]
    jacobians: list[Matrix]
    log_likelihood: float
    gradient: np.ndarray

    def log_posterior(self, prior: Shrinkage) -> float:
        return self.log_likelihood - 0.5 * float(np.vdot(self.u**2, prior.inverse_variance))


@dataclass(frozen=True)
class LogLikelihood:
    """A model without its prior, on each task's `sources`, `labels` and their `weights`."""

    function: BagFunction
    likelihood: Likelihood
    sources: list[Source]
    labels: list[np.ndarray]
    weights: list[np.ndarray]

    @classmethod
    def of(cls, model: Model[Any], data: Training) -> Self:
        weights = [data.weights[index] for index in data.members]
        return cls(model.function, model.likelihood, data.sources, data.labels, weights)

    def of_task(self, task: int) -> Self:
        own = slice(task, task + 1)
        return replace(
            self, sources=self.sources[own], labels=self.labels[own], weights=self.weights[own]
        )

    def given(self, theta: np.ndarray) -> Likelihood:
        """The likelihood under one task's parameters."""
        if self.likelihood.parameter is None:
            return self.likelihood
        return self.likelihood.at(self.function.layout.split(theta))

    def at(self, prior: Shrinkage, u: np.ndarray) -> Point:
        """One pass over every task's instances."""
        theta = prior.mean + u[0] + u[1:]
        values, jacobians, gradients, total = [], [], [], 0.0
        for source, y, w, parameters in zip(
            self.sources, self.labels, self.weights, theta, strict=True
        ):
            value, jacobian = self.function.linearise(source, parameters)
            values.append(value)
            jacobians.append(jacobian)
            likelihood = self.given(parameters)
            gradients.append((w * likelihood.score(value, y)) @ jacobian)
            if isinstance(likelihood, Outcome):
                gradients[-1][-1] = likelihood.own_score(value, y) @ w
            total += likelihood.log_density(value, y) @ w
        return Point(u, theta, values, jacobians, total, np.array([sum(gradients), *gradients]))

    def curvatures(self, point: Point, *, searching: bool = False) -> list[Curvature]:
        """Each task's ``J' diag(weights) J``: the Fisher information, which is never indefinite."""
        curvatures = []
        for task, (values, y) in enumerate(zip(point.values, self.labels, strict=True)):
            likelihood, w = self.given(point.theta[task]), self.weights[task]
            weight = likelihood.search_weight if searching else likelihood.weight
            sd = np.sqrt(w * weight(values, y))
            root = point.jacobians[task] * sd[:, None]
            if isinstance(likelihood, Outcome):
                along, beyond = likelihood.own_weights(values, y)
                root = with_last_column(root, np.append(sd * along, np.sqrt(beyond * w.mean())))
            curvatures.append(Curvature(root))
        return curvatures

    def tilt(self, point: Point, determined: np.ndarray) -> np.ndarray:
        """The slope in ``u`` of the evidence's volume term, in the likelihood's own parameter.

        Without it, many weights would explain all the noise. For a Gaussian it gives MacKay's
        ``noise^2 = sum of squares / (bags - determined parameters)``.
        """
        tilt = np.zeros_like(point.u)
        for task, (values, y) in enumerate(zip(point.values, self.labels, strict=True)):
            if isinstance(likelihood := self.given(point.theta[task]), Outcome):
                tilt[1 + task, -1] = likelihood.charge(values, y) * determined[1 + task, :-1].sum()
        return tilt

    def exact_curvatures(self, point: Point, free: np.ndarray) -> list[Curvature]:
        """Each task's `information`, with its negative eigenvalues taken as zero."""
        curvatures = []
        for task, theta in enumerate(point.theta):
            values, vectors = np.linalg.eigh(self.information(point, task, free))
            root = np.zeros((len(free), len(theta)))
            root[:, free] = (vectors * np.sqrt(values.clip(0))).T
            curvatures.append(Curvature(root))
        return curvatures

    def information(self, point: Point, task: int, free: np.ndarray) -> np.ndarray:
        """The negative Hessian over the parameters at `free`, for a linear predictor."""
        values, y, w = point.values[task], self.labels[task], self.weights[task]
        score, jacobian = w * self.likelihood.score(values, y), columns(point.jacobians[task], free)
        parts = self.sources[task].map(
            _bends, self.function, point.theta[task], free, per_bag=score
        )
        within, between = zip(*parts, strict=True)
        weights = w * self.likelihood.weight(values, y) - score * np.concatenate(between)
        return (jacobian.T * weights) @ jacobian - sum(within)


def _bends(
    block: Block, function: BagFunction, theta: np.ndarray, free: np.ndarray, score: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The instances' share of the Hessian, summed over the block; and the bags' share, by bag."""
    at = function.at(block, theta)
    tangent: Any = at.tangent
    each, between = function.pooling.bends(tangent.logits, at.pooled)
    rows = tangent.rows(free)
    return (rows.T * (each * block.segments.spread(score))) @ rows, between
