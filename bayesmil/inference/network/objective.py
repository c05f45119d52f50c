"""The likelihood of one task as a function of an `Anchored` prior's standard normals ``u``."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import minimize

from bayesmil.data.blocks import Copied
from bayesmil.data.labels import Labels
from bayesmil.data.memory import VALUES_AT_ONCE
from bayesmil.models.model import Model
from bayesmil.models.priors.anchored import Anchored

_SECANT_PAIRS = 4
"""With SciPy's ten, L-BFGS's own algebra on many weights takes longer than the passes."""


def instance_cost(count: int, n_columns: int) -> int:
    """In multiplications, for `count` sub-categories. A response's tanh costs about 40 of them."""
    return count * (n_columns + 40)


def pass_cost(prior: Anchored, n_instances: int) -> int:
    """A weight's algebra costs about 400 multiplications."""
    return n_instances * instance_cost(prior.count, prior.basis.shape[1]) + 400 * prior.size


@dataclass(frozen=True)
class Mode:
    u: np.ndarray
    cost: float
    n_iter: int


@dataclass(frozen=True)
class Objective:
    """`block` has the training instances, or a weighted subset, along the prior's directions."""

    model: Model[Anchored]
    block: Copied
    labels: Labels

    @property
    def is_subset(self) -> bool:
        return self.block.segments.counts is not None

    def on(self, bags: np.ndarray) -> Self:
        """The same for the bags at these positions."""
        if len(bags) == len(self.labels):
            return self
        model = replace(self.model, likelihood=self.model.likelihood.within(self.labels.y))
        bags = np.sort(bags)
        return type(self)(model, self.block[bags], self.labels[bags])

    def at(
        self, u: np.ndarray, theta: np.ndarray | None = None
    ) -> tuple[np.ndarray, Callable[[], np.ndarray], np.ndarray]:
        """The bags' values, what gives the log-likelihood, and its gradient, at `u` (..., size)."""
        prior = self.model.prior
        at = self.model.function.at(self.block, theta := prior.theta(u) if theta is None else theta)
        joint = self.model.likelihood_at(theta).joint(at.values, self.labels)
        gradient = at.gradient(joint.score)
        gradient[..., theta.shape[-1] - joint.own.shape[-1] :] = joint.own
        return at.values, joint.total, prior.pull_back(gradient, theta, u)

    def linearised(self, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The bags' values at one `u`, and their Jacobian of shape (bags, size)."""
        prior = self.model.prior
        at = self.model.function.at(self.block, theta := prior.theta(u))
        return at.values, prior.pull_back(at.jacobian, theta, u)

    def root(self, u: np.ndarray) -> np.ndarray:
        """``R`` (rows, size), with ``R'R`` the Gauss-Newton curvature."""
        prior = self.model.prior
        at = self.model.function.at(self.block, theta := prior.theta(u))
        root = self.model.likelihood_at(theta).root(at.values, self.labels, at.jacobian)
        return prior.pull_back(root, theta, u)

    def root_of(self, u: np.ndarray, free: np.ndarray) -> np.ndarray:
        """The columns of `root` that are `free`, which never holds the others for all bags."""
        order = np.argsort(self.labels.groups, kind="stable")
        parts = np.array_split(order, 1 + len(order) * len(u) // VALUES_AT_ONCE)
        return np.vstack([self.on(part).root(u)[:, free] for part in parts])

    def mode(self, start: np.ndarray, center: np.ndarray, max_iter: int, tol: float) -> Mode:
        """The most probable weights, had their prior this `center`. The rest stays put.

        At a joint mode r, the focus and the scales would be too large: so smaller weights fit.
        """
        moves = self.model.prior.is_weight

        def cost(u: np.ndarray) -> tuple[float, np.ndarray]:
            _, log_likelihood, gradient = self.at(u)
            away = (u - center) * moves
            return away @ away / 2 - log_likelihood(), away - gradient * moves

        options = {"maxiter": max_iter, "ftol": tol, "maxcor": _SECANT_PAIRS}
        best = minimize(cost, start, jac=True, method="L-BFGS-B", options=options)
        return Mode(best.x, best.fun, best.nit)
