"""Where SCC-MIL's sub-categories start, and the priors on both of its layers.

The paper puts no penalty on the sub-category weights, so a posterior needs a prior of our own. On
``d`` standardised features::

    mu_k        ~ Normal(anchor_k, 14^2 / (d + 30)), and Normal(anchor_k, 1) for its bias
    w_k         ~ Normal(0, 8^2 / K)
    b + sum w/2 ~ Normal(0, 1.5^2)
    logit(log r / log 100) ~ Normal(at the given r, 0.75^2)

The anchors come from the instances alone, without their labels. Centring the prior on them keeps
the sub-categories apart: around zero, a mode makes them all copies of one linear classifier.
"""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from bayesmil.models.noisy_or import softplus
from bayesmil.models.subcategories import LARGEST_R, Network, Parts

FIRST_LAYER_SPREAD, SECOND_LAYER_SPREAD = 14.0, 8.0
INTERCEPT_SD, POOLING_SD = 1.5, 0.75
_ANCHOR_SPREAD, _ANCHOR_QUANTILE = 4.0, 0.75
_FEW_FEATURES = 30
"""Keeps the prior of each weight moderate when there are few of them."""
_RANDOM_SD = 0.1


@dataclass(frozen=True)
class NetworkPrior:
    """A map from standard normals ``u`` to `theta`. No `fixed_r` means it is learned."""

    mean: np.ndarray
    sd: np.ndarray
    n_subcategories: int
    fixed_r: float | None

    @classmethod
    def around(cls, anchors: np.ndarray, varies: np.ndarray, r: float, learn_r: bool) -> Self:
        count = anchors.shape[1]
        sd = np.append(varies * FIRST_LAYER_SPREAD / np.sqrt(varies.sum() + _FEW_FEATURES), 1)
        # The prior on r is centred just inside its range, so that it can move both ways.
        pooling = logit(np.log(np.clip(r, 1.25, 80)) / np.log(LARGEST_R))
        second = np.full(count, SECOND_LAYER_SPREAD / np.sqrt(count))
        return cls(
            np.concatenate([anchors.ravel(), np.zeros(count + 1), [pooling]]),
            np.concatenate([np.repeat(sd, count), second, [INTERCEPT_SD, POOLING_SD * learn_r]]),
            count,
            None if learn_r else r,
        )

    def theta(self, u: np.ndarray) -> np.ndarray:
        """The parameters, for `u` of shape (..., parameters)."""
        theta = self.mean + self.sd * u
        parts = Parts.of(theta, self.n_subcategories)
        theta[..., -2] -= parts.w.sum(axis=-1) / 2
        learned = np.log(LARGEST_R) * expit(parts.log_r)
        theta[..., -1] = learned if self.fixed_r is None else np.log(self.fixed_r)
        return theta

    def pull_back(self, slopes: np.ndarray, theta: np.ndarray) -> np.ndarray:
        """Turn derivatives in `theta`, shape (..., parameters), into those in ``u``, in place."""
        slopes[..., -self.n_subcategories - 2 : -2] -= slopes[..., -2:-1] / 2
        slopes[..., -1] *= theta[-1] * (1 - theta[-1] / np.log(LARGEST_R))
        slopes *= self.sd
        return slopes


def random_start(network: Network, rng: np.random.Generator) -> np.ndarray:
    """The paper's random ``M``: Normal(0, 0.1^2), and zero for constant features."""
    M = rng.normal(0, _RANDOM_SD, (network.rows.shape[1], network.n_subcategories))
    return M * network.rows.any(axis=0)[:, None]


def svm_start(network: Network, rng: np.random.Generator) -> np.ndarray:
    """The paper's ``M``: k-means, an SVM for each cluster against the rest, and Platt's sigmoid.

    Equation 13 has Platt's sign, the opposite of equation 1's; here a cluster's own instances get
    the high response. A cluster with no instances, or with all of them (K = 1), starts at random:
    the paper's mean instance is zero after standardising, where the gradient vanishes.
    """
    M, rows = random_start(network, rng), _sample(network, 20_000, rng)
    clusters = _k_means(rows, network.n_subcategories, rng).labels_
    for k in np.unique(clusters) if np.ptp(clusters) else ():
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            svm = LinearSVC(dual=True, tol=0.1, max_iter=50, random_state=0).fit(
                rows, clusters == k
            )
        slope, offset = _platt(svm.decision_function(rows), clusters == k)
        M[:, k] = slope * np.append(svm.coef_, svm.intercept_)
        M[-1, k] += offset
    return M


def cluster_anchors(network: Network, rng: np.random.Generator) -> np.ndarray:
    """A quick `svm_start`: each unit faces a k-means centre, and is on for a quarter."""
    M, rows = random_start(network, rng), _sample(network, 1_000, rng)
    # Outliers would take clusters of their own.
    centers = _k_means(rows.clip(-4, 4), network.n_subcategories, rng).cluster_centers_
    if len(centers) > 1:
        M[:-1, : len(centers)] = centers.T
    scores = rows @ M[:-1]
    M[-1] = -np.quantile(scores, _ANCHOR_QUANTILE, axis=0)
    return M * _ANCHOR_SPREAD / np.maximum(scores.std(axis=0), 0.01)


def _sample(network: Network, most: int, rng: np.random.Generator) -> np.ndarray:
    """Instances without the column of ones. If there are too many, each bag counts the same."""
    chosen = network.segments.sample(most, rng)
    return network.rows[chosen, :-1].astype(np.float64)


def _k_means(rows: np.ndarray, count: int, rng: np.random.Generator) -> KMeans:
    seed = int(rng.integers(2**31 - 1))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return KMeans(min(count, len(rows)), n_init=1, max_iter=30, random_state=seed).fit(rows)


def _platt(scores: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """The slope and offset of a sigmoid fitted to Platt's smoothed targets."""
    targets = np.where(inside, 1 - 1 / (inside.sum() + 2), 1 / ((~inside).sum() + 2))
    design = np.column_stack([scores, np.ones_like(scores)])

    def cost(line: np.ndarray) -> tuple[float, np.ndarray]:
        z = design @ line
        return (softplus(z) - targets * z).sum(), (expit(z) - targets) @ design

    return minimize(cost, [1.0, 0.0], jac=True, method="L-BFGS-B").x
