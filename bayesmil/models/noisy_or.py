"""The noisy-OR likelihood in NumPy: value, gradient and curvature.

Instance j of bag i has the logit ``z_ij = w'x_ij + b + c (log K_i - mean log K)``, where ``K_i`` is
the bag's size. A bag is negative only if all its instances are::

    S_i = sum_j softplus(z_ij),    P(y_i = 1) = 1 - exp(-S_i),    logit_i = S_i + log(1 - exp(-S_i))

The parameter vector is ``theta = (w, b, c)``. The talk (Raykar et al. 2008) has no ``c``, and its
formula for ``p_i`` lacks the "1 -".
"""

from typing import Protocol

import numpy as np
from scipy.special import expit

from bayesmil.bags import Bags
from bayesmil.bags.centred import columns
from bayesmil.bags.segments import Segments, stack
from bayesmil.models.scaling import Scaling

LEAST_SUM = 1e-307
"""The floor on ``S``, which keeps its logarithm and its reciprocal finite."""


def softplus(z: np.ndarray) -> np.ndarray:
    """``log(1 + exp(z))`` without overflow."""
    return np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z)))


def pool(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Bag logits and probabilities from the sums ``S``."""
    sums = np.maximum(sums, LEAST_SUM)
    proba = -np.expm1(-sums)
    return sums + np.log(proba), proba


def log_likelihood(logits: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Each bag's Bernoulli log-likelihood, for labels 0 and 1."""
    return -softplus((1 - 2 * y) * logits)


def responsibility(logits: np.ndarray, segments: Segments) -> np.ndarray:
    """``P(instance is positive | its bag is)`` from instance logits of shape (..., instances)."""
    # Far below zero only the differences between a bag's logits matter: lift them out of underflow.
    logits = logits + segments.spread((-100 - segments.max(logits)).clip(min=0))
    bag_proba = pool(segments.sum(softplus(logits)))[1]
    return (expit(logits) / segments.spread(bag_proba)).clip(max=1)


def fisher_weights(logits: np.ndarray) -> np.ndarray:
    """``P (1 - P)``: the Fisher information is ``J' diag(P (1 - P)) J``, and never indefinite."""
    return expit(logits) * expit(-logits)


def search_weights(logits: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Curvature weights for the search: Fisher's for positive bags, ``P^2 / S`` for negative ones.

    Fisher's weight vanishes for a negative bag that is confidently called positive, although its
    loss ``S`` is steep there. ``P^2 / S`` is the Gauss-Newton weight with ``log S`` as the link.
    """
    negative = expit(logits) ** 2 / np.maximum(softplus(logits), LEAST_SUM)
    return np.where(y == 1, fisher_weights(logits), negative)


class BagSums(Protocol):
    """All that the solver sees of one task's instances."""

    def linearise(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The bag logits, shape (bags,), and their Jacobian, shape (bags, parameters)."""

    def instance_curvature(
        self, theta: np.ndarray, weights: np.ndarray, free: np.ndarray
    ) -> np.ndarray:
        """``sum_i weights[i] * Hessian(S_i)`` over the parameters at the positions `free`."""


class Design:
    """Standardised instances held in memory: the plain implementation of `BagSums`."""

    def __init__(self, bags: Bags, scaling: Scaling) -> None:
        self.segments = Segments(bags.sizes)
        sizes = bags.sizes if bags._cut_from is None else np.array([bags._cut_from])
        log_size = self.segments.spread(np.log(sizes) - scaling.log_size)
        self.rows = scaling.beside(stack(bags), np.column_stack([np.ones_like(log_size), log_size]))

    def instance_logits(self, theta: np.ndarray) -> np.ndarray:
        """Shape (..., instances), for `theta` of shape (..., parameters)."""
        return theta @ self.rows.T

    def bag_logits(self, theta: np.ndarray) -> np.ndarray:
        """Shape (..., bags), for `theta` of shape (..., parameters)."""
        return pool(self.segments.sum(softplus(self.instance_logits(theta))))[0]

    def linearise(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        z = self.instance_logits(theta)
        logits, proba = pool(self.segments.sum(softplus(z)))
        slopes = expit(z) / self.segments.spread(proba)
        return logits, self.segments.weighted_rows(slopes, self.rows)

    def instance_curvature(
        self, theta: np.ndarray, weights: np.ndarray, free: np.ndarray
    ) -> np.ndarray:
        rows = columns(self.rows, free)
        bends = fisher_weights(self.instance_logits(theta)) * self.segments.spread(weights)
        return (rows.T * bends) @ rows


def observed_information(
    design: BagSums, theta: np.ndarray, y: np.ndarray, free: np.ndarray
) -> np.ndarray:
    """The exact negative Hessian of the log-likelihood, which may be indefinite."""
    logits, jacobian = design.linearise(theta)
    proba = np.maximum(expit(logits), LEAST_SUM)
    jacobian = columns(jacobian, free)
    between = (jacobian.T * (y * expit(-logits))) @ jacobian
    return between + design.instance_curvature(theta, 1 - y / proba, free)
