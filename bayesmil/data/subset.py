"""A few weighted instances that stand for each large bag."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesmil.data.blocks import Block, Copied
from bayesmil.data.segments import Segments

_EVEN_SHARE, _IF_ALL_COUNT = 0.15, 0.6
"""Of the chances. It goes to all instances alike, in case those that matter change."""
_RAISES = 4
"""The chances are raised this often, to hand on what instances that are certain cannot use."""


def starts_for(n_bags: int, turn: int) -> np.ndarray:
    """Where each bag's systematic sample starts: fixed, but different at each `turn`."""
    return np.random.default_rng(turn).random(n_bags)


def by_rank(block: Any, scores: np.ndarray, most: int, starts: np.ndarray) -> Copied:
    """Half are those that any row of `scores` (rows, instances) ranks highest, or that lie
    furthest out. The others are an even sample of the rest. `starts` are as in `_chosen`."""
    scores, included = np.vstack([scores, block.lengths]), []
    for own in block.segments.split(scores.T):
        ranks = np.argsort(np.argsort(-own, axis=0), axis=0).min(axis=1)
        chances = np.full(len(own), (most - most // 2) / max(len(own) - most // 2, 1))
        chances[np.argsort(ranks, kind="stable")[: most // 2]] = 1
        included.append(chances.clip(max=1))
    return _chosen(block, np.concatenate(included), starts)[0]


def by_slope(
    block: Block, slopes: np.ndarray, most: int, starts: np.ndarray, logits: np.ndarray | None
) -> Copied:
    """Instances are chosen in proportion to the `slopes` of their bag's value in their logits.

    Those that stand for others are then weighted and moved together, so that each bag's sums of
    ``slope`` and of ``slope * x`` are exact. A linear predictor then has the true Jacobian.
    If every instance counts towards the value, the sample is spread over their `logits`.
    """
    segments = block.segments
    slopes = slopes + np.finfo(np.float32).tiny
    mass = segments.sum(slopes)
    even = _EVEN_SHARE if logits is None else _IF_ALL_COUNT
    included = slopes * segments.spread((1 - even) / mass) + even * segments.shares
    for _ in range(_RAISES):
        certain = included >= 1
        left = most - segments.sum(certain), segments.sum(included * ~certain).clip(min=1e-12)
        included *= np.where(certain, 1, segments.spread(left[0] / left[1]))
    included = np.where(segments.spread(segments.sizes <= most), 1, included.clip(max=1))
    order = None if logits is None else np.lexsort((logits, segments.spread(np.arange(len(mass)))))
    subset, positions = _chosen(block, included, starts, order)

    few, sampled, own = subset.segments, included[positions] < 1, slopes[positions]
    assert few.counts is not None
    rest = segments.sum(slopes * (included < 1))
    found = few.sum(own * few.counts * sampled)
    # Where a few instances make up the value, the sample has only even chances to go by.
    matched = (rest > 1e-4 * mass) & (found > rest / 4)
    moved = sampled & few.spread(matched)
    few.counts[moved] *= few.spread(rest / found.clip(min=1e-300))[moved]
    gap = block.sums(slopes) - subset.sums(own * few.counts)
    gap *= (matched / rest.clip(min=1e-300))[:, None]
    subset.rows[moved] += gap.astype(np.float32).repeat(few.sum(moved).astype(int), axis=0)
    return subset


def with_means(subset: Copied, block: Block) -> Copied:
    """With one more row for each bag, which counts for no instance: its mean in the `block`."""
    few, means = subset.segments, np.asarray(block.sums(block.segments.shares))
    assert few.counts is not None
    counts, rows = (
        np.insert(own, few.offsets[1:], added, axis=0)
        for own, added in ((few.counts, 0), (np.asarray(subset.rows), means))
    )
    return replace(subset, segments=Segments(few.sizes + 1, counts, few.full_sizes), rows=rows)


def flattened(subset: Copied, slopes: np.ndarray) -> Copied:
    """In place: in each bag, the instances that stand for others move to their weighted mean.

    `slopes` are the subset's own, and exponential in such instances' logits. A bag's Jacobian then
    stays as it was, but a search can no longer fit the luck of its sample.
    """
    segments = subset.segments
    assert segments.counts is not None
    slopes, sampled = slopes + np.finfo(np.float32).tiny, segments.counts > 1
    weights = slopes * sampled / segments.spread(segments.sum(slopes * sampled).clip(min=1e-300))
    means = subset.sums(weights).astype(np.float32)
    subset.rows[sampled] = means.repeat(segments.sum(sampled).astype(int), axis=0)
    each = slopes.astype(float) / np.where(sampled, segments.counts, 1)
    at_mean = np.exp(segments.sum(weights * np.log(each)))
    segments.counts[sampled] = (slopes / segments.spread(at_mean))[sampled]
    return subset


def _chosen(
    block: Block, included: np.ndarray, starts: np.ndarray, order: np.ndarray | None = None
) -> tuple[Copied, np.ndarray]:
    """A systematic sample with these probabilities, along any `order`; and its positions.

    Each bag has its own of `starts` in [0, 1), so its sample does not depend on its block. An
    instance counts for the inverse of its probability, which makes any sum unbiased.
    """
    segments, steps = block.segments, included if order is None else included[order]
    reached = steps.cumsum()
    reached += segments.spread(starts - (reached - steps)[segments.offsets[:-1]])
    taken = (np.floor(reached) > np.floor(reached - steps)) | (steps >= 1)
    positions = np.flatnonzero(taken) if order is None else np.sort(order[taken])
    counts = (1 / included[positions]).astype(np.float32)
    few = Segments(segments.sum(taken).astype(int), counts, segments.sizes)
    rows = block.take(positions).astype(np.float32, copy=False)
    return Copied(few, block.log_size, block.design, rows), positions
