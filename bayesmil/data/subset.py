"""A few weighted instances that stand for each large bag."""

from typing import Any

import numpy as np

from bayesmil.data.blocks import Copied
from bayesmil.data.segments import Segments


def weighted_subset(block: Any, scores: np.ndarray, most: int, rng: np.random.Generator) -> Copied:
    """At most `most` instances of each bag, whose `shares` make any mean over the bag unbiased.

    Half are those ranked highest by any row of `scores` (rows, instances), and count once. The
    others are a random sample of the rest, and count for all of it.
    """
    chosen, shares = [], []
    for start, size in zip(block.segments.offsets, block.segments.sizes, strict=False):
        ranks = np.argsort(np.argsort(-scores[:, start : start + size], axis=1), axis=1)
        top, rest = np.split(np.argsort(ranks.min(axis=0), kind="stable"), [most // 2])
        sample = rng.permutation(rest)[: most - most // 2]
        chosen.append(start + np.concatenate([top, sample]))
        counts = [1, len(rest) / max(len(sample), 1)]
        shares.append(np.repeat(counts, [len(top), len(sample)]) / size)
    segments = Segments(np.array([*map(len, chosen)]))
    segments.shares = np.concatenate(shares)
    return Copied(segments, block.log_size, block.design, block.rows[np.concatenate(chosen)])
