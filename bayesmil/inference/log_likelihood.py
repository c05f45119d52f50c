"""The log-likelihood of all tasks, linearised at a point."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bayesmil.bags.matrices import Matrix
from bayesmil.data.blocks import Block
from bayesmil.data.centred import columns
from bayesmil.data.labels import Labels
from bayesmil.data.sources import Source
from bayesmil.data.training import Training
from bayesmil.inference.gaussian import Curvature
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
    """A model without its prior, on each task's `sources` and `labels`."""

    function: BagFunction
    likelihood: Likelihood
    sources: list[Source]
    labels: list[Labels]

    @classmethod
    def of(cls, model: Model[Any], data: Training) -> Self:
        return cls(model.function, model.likelihood, data.sources, data.labels)

    def of_task(self, task: int) -> Self:
        own = slice(task, task + 1)
        return replace(self, sources=self.sources[own], labels=self.labels[own])

    def given(self, theta: np.ndarray) -> Likelihood:
        """The likelihood under one task's parameters."""
        if self.likelihood.binary:  # It has none, and the sampler asks at every step.
            return self.likelihood
        return self.likelihood.at(self.function.layout.split(theta))

    def at(self, prior: Shrinkage, u: np.ndarray) -> Point:
        """One pass over every task's instances."""
        theta = prior.mean + prior.offsets(u)
        values, jacobians, gradients, total = [], [], [], 0.0
        for source, labels, parameters in zip(self.sources, self.labels, theta, strict=True):
            value, jacobian = self.function.linearise(source, parameters)
            values.append(value)
            jacobians.append(jacobian)
            joint = self.given(parameters).joint(value, labels)
            gradients.append(joint.score @ jacobian)
            gradients[-1][len(parameters) - len(joint.own) :] = joint.own
            total += float(joint.total())
        return Point(u, theta, values, jacobians, total, prior.slopes(np.array(gradients)))

    def curvatures(self, point: Point, *, searching: bool = False) -> list[Curvature]:
        """Each task's ``J' diag(weights) J``: the Fisher information, which is never indefinite."""
        each = zip(point.theta, point.values, self.labels, point.jacobians, strict=True)
        return [
            Curvature(self.given(at).root(values, y, J, searching)) for at, values, y, J in each
        ]

    def tilt(self, point: Point, determined: np.ndarray) -> np.ndarray:
        """The slope in ``u`` of the evidence's volume term, in the likelihood's own parameters.

        Without it, many weights would explain all the noise. For a Gaussian it gives MacKay's
        ``noise^2 = sum of squares / (bags - determined parameters)``.
        """
        tilt = np.zeros_like(point.u)
        for task, (values, labels) in enumerate(zip(point.values, self.labels, strict=True)):
            charge = self.given(point.theta[task]).charge(values, labels.y)
            tilt[1 + task, -len(charge) :] = charge * determined[1 + task, : -len(charge)].sum()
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
        values, y, w = point.values[task], self.labels[task].y, self.labels[task].weights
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
    tangent: Any = function.at(block, theta).tangent
    pooling, segments, p = function.pooling, block.segments, function.layout.split(theta)
    logits = pooling.focused(tangent.logits, segments, p)
    each, between = pooling.plain.bends(logits, pooling.plain.pool(logits, segments, p))
    rows = pooling.focused(tangent.rows(free).T, segments, p).T
    return (rows.T * (each * block.segments.spread(score))) @ rows, between
