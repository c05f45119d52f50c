"""Where SCC-MIL's sub-categories start: `count` columns of ``M``, from unlabelled instances."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from bayesmil.data.blocks import Copied
from bayesmil.data.coding import SEVERAL
from bayesmil.models.maths import softplus

_ANCHOR_SPREAD, _ANCHOR_QUANTILE = 1.0, 0.75
"""An anchor's logit has this sd, and is negative for this share of the instances."""
_RANDOM_SD = 0.1
"""Small, so that no sigmoid starts saturated."""
_SVM_INSTANCES = 20_000
"""A start needs no more, and the SVMs stay quick."""


class Starts(NamedTuple):
    """One way to start: as the `paper` does it, and for the centre of a `prior`.

    The second reads a sample of instances, without the column of ones.
    """

    paper: Callable[[Copied, int, np.random.Generator], np.ndarray]
    prior: Callable[[np.ndarray, int, np.random.Generator], np.ndarray]


def random_start(block: Copied, count: int, rng: np.random.Generator) -> np.ndarray:
    """The paper's random ``M``: Normal(0, 0.1^2), and zero for constant features."""
    return random_anchors(block.rows[:, :-1], count, rng)


def random_anchors(rows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    M = rng.normal(0, _RANDOM_SD, (rows.shape[1] + 1, count))
    return M * np.append(rows.any(axis=0), True)[:, None]


def svm_start(block: Copied, count: int, rng: np.random.Generator) -> np.ndarray:
    """The paper's ``M``: k-means, an SVM for each cluster against the rest, and Platt's sigmoid.

    Equation 13 has Platt's sign, the opposite of equation 1's; here a cluster's own instances get
    the high response. A cluster with no instances, or with all of them (K = 1), starts at random:
    the paper's mean instance is zero after standardising, where the gradient vanishes.
    """
    M = random_start(block, count, rng)
    rows = block.rows[block.segments.sample(_SVM_INSTANCES, rng), :-1].astype(np.float64)
    clusters = _k_means(rows, count, rng).labels_
    for k in np.unique(clusters) if np.ptp(clusters) else ():
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            svm = LinearSVC(dual=True, tol=0.1, max_iter=50, random_state=0).fit(
                rows, clusters == k
            )
        slope, offset = _platt(svm.decision_function(rows), clusters == k)
        M[:, k] = slope * np.append(svm.coef_, svm.intercept_)
        M[-1, k] += offset
    return M


def cluster_anchors(rows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """A quick `svm_start`: each unit faces a k-means centre, and favours a quarter."""
    M = random_anchors(rows, count, rng)
    # Outliers would take clusters of their own.
    found = _k_means(clipped := rows.clip(-4, 4), count, rng)
    centers, sizes = found.cluster_centers_, np.bincount(found.labels_, minlength=found.n_clusters)
    for k in np.flatnonzero(sizes < SEVERAL):  # No weights are to point at one instance.
        centers[k] = clipped[found.transform(clipped)[:, k].argsort()[:SEVERAL]].mean(axis=0)
    if len(centers) > 1:
        M[:-1, : len(centers)] = centers.T
    scores = rows @ M[:-1]
    M[-1] = -np.quantile(scores, _ANCHOR_QUANTILE, axis=0)
    return M * _ANCHOR_SPREAD / np.maximum(scores.std(axis=0), 0.01)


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


K_MEANS = Starts(svm_start, cluster_anchors)
RANDOM = Starts(random_start, random_anchors)
