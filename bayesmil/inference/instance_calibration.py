"""Learn a `Calibration` from the annotated instances of bags that are, or may be, positive."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.special import expit, log_expit, logsumexp, ndtri
from sklearn.utils.extmath import randomized_svd

from bayesmil.bags import Bags
from bayesmil.bags.matrices import Matrix
from bayesmil.data.access import stack
from bayesmil.data.scaling import Scaling
from bayesmil.data.segments import Segments
from bayesmil.data.tasks import Tasks
from bayesmil.inference.blockwise import blockwise
from bayesmil.inference.posteriors.calibrated import Calibration, scores
from bayesmil.inference.posteriors.draws import Posterior
from bayesmil.inference.random_intercepts import Labelled, posterior_draws
from bayesmil.runtime import blas_threads, progress_bar

_DRAWS_BESIDE_A_POINT = 500
"""A point estimate has one draw, which could not stand for the bag effect."""
_MOST_OF_A_CLASS, _LEAST_OF_A_BAG = 10_000, 50
"""Beyond these, the doubt is in how bags differ, and more of their instances only cost time."""
_MOST_DIRECTIONS = 256
"""A few bags cannot inform more weights than this, and time grows with the square."""
_ROUNDS = 3
"""Of EM, for bags that may be negative. Their weights hardly move after the second."""


def learn_calibration(
    posterior: Posterior,
    bags: Bags,
    tasks: Tasks,
    labels: Sequence[np.ndarray],
    status: np.ndarray,
    *,
    progress: bool,
) -> Calibration:
    """`status` is 1 for an annotated positive bag, NaN if it may be one, and 0 for the others.

    The seed is fixed: the same model and annotations give the same calibration.
    """
    count = int(np.prod(posterior.shape))
    count = _DRAWS_BESIDE_A_POINT if count == 1 else count
    n_bags = np.zeros(len(tasks), dtype=int)
    slope, intercept = np.zeros((2, len(tasks), count))
    coef = np.zeros((len(tasks), count, bags.n_features))
    for task, members in enumerate(tasks.members(bags)):
        used = members[status[members] != 0]
        n_bags[task] = (status[used] == 1).sum()
        if n_bags[task]:
            with blas_threads(False):
                slope[task], intercept[task], coef[task] = _learn(
                    posterior, bags[used], [labels[i] for i in used], status[used], count, progress
                )
    return Calibration(tasks, n_bags, slope, intercept, coef)


def _learn(
    posterior: Posterior,
    bags: Bags,
    labels: Sequence[np.ndarray],
    status: np.ndarray,
    count: int,
    progress: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One task's draws of ``a``, ``b + u`` and ``v``, for raw scores and features."""
    rng = np.random.default_rng(0)
    most = max(_MOST_OF_A_CLASS // len(bags), _LEAST_OF_A_BAG)
    chosen, offsets = zip(*(_sample(values, most, rng) for values in labels), strict=True)
    parts, zs = [], []
    with progress_bar(progress, "Reading annotated bags", len(bags), "bag") as bar:
        for k, rows in enumerate(chosen):
            zs.append(scores(posterior, bags[[k]])[rows])
            parts.append(bags[k][rows])
            bar.update()
    sample, z = Bags(parts, padded=False), np.concatenate(zs)
    basis = _directions(stack(sample), Scaling.learn(sample))
    design = np.column_stack([z, np.zeros(len(z)), stack(sample) @ basis])
    center = design.mean(axis=0)
    design -= center
    design[:, 1] = 1
    segments, unsure = Segments(sample.sizes), np.isnan(status)
    known = np.concatenate([values[rows] for values, rows in zip(labels, chosen, strict=True)])
    data = Labelled(design, known, segments.spread(np.array(offsets)), segments, 1.0 - unsure)

    # Evenly spaced quantiles, so that few draws still span the bag effect.
    normal = rng.permutation(ndtri((np.arange(count) + 0.5) / count))
    for remaining in reversed(range(_ROUNDS if unsure.any() else 1)):
        draws, sigma = posterior_draws(data, count, rng, progress=progress)
        draws[:, 1] += sigma * normal
        if remaining:
            prior = blockwise(bags, posterior, lambda block: posterior.proba(block, "bag"), "bag")
            data = replace(data, weights=np.where(unsure, _still_positive(data, draws, prior), 1))
    return draws[:, 0], draws[:, 1] - draws @ center, draws[:, 2:] @ basis.T


def _sample(labels: np.ndarray, most: int, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """At most `most` positions of each label, and the offset that corrects the logits for it.

    As in a case-control study, that is ``log(share of 1s kept / share of 0s kept)``.
    """
    zeros, ones = (rng.permutation(np.flatnonzero(labels == value)) for value in (0, 1))
    offset = np.log(max(len(zeros), most) / max(len(ones), most))
    return np.sort(np.concatenate([zeros[:most], ones[:most]])), offset


def _directions(rows: Matrix, scaling: Scaling) -> np.ndarray:
    """Shape (features, columns): the standardised features, or their leading components."""
    if rows.shape[1] <= _MOST_DIRECTIONS:
        return np.diag(scaling.gain)
    scaled = rows.multiply(scaling.gain) if sparse.issparse(rows) else scaling.transform(rows)
    rank = min(_MOST_DIRECTIONS, rows.shape[0])
    return (randomized_svd(scaled, rank, n_iter=2, random_state=0)[2] * scaling.gain).T


def _still_positive(data: Labelled, draws: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Each bag's probability of being positive, had all its annotated instances been negative."""
    parts = zip(data.segments.split(data.design), data.segments.split(data.offset), strict=True)
    all_negative = [logsumexp(log_expit(-(draws @ X.T + shift)).sum(axis=1)) for X, shift in parts]
    with np.errstate(divide="ignore"):
        odds = np.log(prior) - np.log1p(-prior)
    return expit(odds + all_negative - np.log(len(draws)))
