"""Optimise SCC-MIL: the paper's Algorithm 1, and the posterior's modes with their Gaussians."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_expit, logsumexp

from bayesmil.inference.gaussian import Curvature
from bayesmil.inference.predictive import left_out_logits
from bayesmil.models.subcategories import LARGEST_R, Loss, Network
from bayesmil.models.subcategory_priors import NetworkPrior

_STEPS_PER_BLOCK = 10
_SLOPE_SD = 0.3


@dataclass(frozen=True)
class Optimum:
    """Where a search ended. The last three fields describe a Gaussian around it, if any."""

    theta: np.ndarray
    cost: float
    n_iter: int
    converged: bool
    draws: np.ndarray
    determined: float = 0.0
    left_out_logits: np.ndarray | None = None


def alternate(
    network: Network,
    loss: Loss,
    M: np.ndarray,
    *,
    r: float,
    learn_r: bool,
    max_iter: int,
    tol: float,
    on_step: Callable[[], object],
) -> Optimum:
    """Algorithm 1: minimise ``|w, b|^2 / 2 + loss`` over ``(w, b)``, ``M`` and r in turn.

    The paper does not say how long each L-BFGS runs; here it is at most 10 steps.
    """
    theta = np.concatenate([M.ravel(), np.zeros(network.n_subcategories + 1), [np.log(r)]])
    first, second, pooling = slice(M.size), slice(M.size, -1), slice(-1, None)

    def improve(block: slice, bounds: list[tuple[float, float]] | None = None) -> float:
        responses = None if block is first else network.at(theta).responses

        def cost(values: np.ndarray) -> tuple[float, np.ndarray]:
            theta[block] = values
            forward = network.at(theta, responses)
            value, by_bag = loss(forward.bag_logits)
            gradient = forward.gradient(by_bag, first_layer=block is first)
            gradient[second] += theta[second]
            return value + theta[second] @ theta[second] / 2, gradient[block]

        options = {"maxiter": _STEPS_PER_BLOCK}
        start = theta[block].copy()
        best = minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
        return cost(best.x)[0]

    cost, rounds, converged = np.inf, 0, False
    while rounds < max_iter and not converged:
        improve(second)
        previous, cost = cost, improve(first)
        if learn_r:
            cost = improve(pooling, [(0, np.log(LARGEST_R))])
        rounds, converged = rounds + 1, abs(cost - previous) < tol
        on_step()
    return Optimum(theta, cost, rounds, converged, theta[None])


def calibrating_slope(optima: Sequence[Optimum], y: np.ndarray) -> float:
    """The factor on the modes' logits under which bags left out of the fit are most probable.

    A flexible network fits even random labels. This factor, at most one and with a log-normal prior
    around one, then pulls its probabilities back towards a half.
    """
    margins = np.array([optimum.left_out_logits for optimum in optima]) * (2 * y - 1)

    def cost(log_slope: float) -> float:
        likelihood = logsumexp(log_expit(np.exp(log_slope) * margins), axis=0).sum()
        return (log_slope / _SLOPE_SD) ** 2 / 2 - likelihood

    return float(np.exp(minimize_scalar(cost, bounds=(-5, 0)).x))


def climb(
    network: Network,
    loss: Loss,
    prior: NetworkPrior,
    rng: np.random.Generator,
    *,
    draws: int,
    max_iter: int,
    tol: float,
) -> Optimum:
    """A mode, by L-BFGS from the prior's mean, and draws from the Gauss-Newton Gaussian there."""

    def cost(u: np.ndarray) -> tuple[float, np.ndarray]:
        theta = prior.theta(u)
        forward = network.at(theta)
        value, by_bag = loss(forward.bag_logits)
        return value + u @ u / 2, u + prior.pull_back(forward.gradient(by_bag), theta)

    options = {"maxiter": max_iter, "ftol": tol}
    best = minimize(cost, np.zeros_like(prior.sd), jac=True, method="L-BFGS-B", options=options)
    theta = prior.theta(best.x)
    forward = network.at(theta)
    jacobian, weights = (
        prior.pull_back(forward.jacobian(), theta),
        loss.curvature(forward.bag_logits),
    )
    covariance = Curvature(jacobian * np.sqrt(weights)[:, None]).covariance(np.sign(prior.sd))
    variance = np.einsum("ij,ij->i", jacobian, covariance.times(jacobian))
    left_out = left_out_logits(forward.bag_logits, variance, loss(forward.bag_logits)[1], weights)
    around = prior.theta(best.x + covariance.sample(rng, draws))
    determined = float(covariance.determined.sum())
    return Optimum(theta, best.fun, best.nit, best.nit < max_iter, around, determined, left_out)
