"""Share out a bag's value among its instances, under a mean or a soft maximum."""

import numpy as np

from bayesmil.bags import Bags
from bayesmil.data.memory import VALUES_AT_ONCE
from bayesmil.inference.posteriors.draws import Draws


def contributions(posterior: Draws, bags: Bags, reference: np.ndarray) -> np.ndarray:
    """The posterior mean of ``s_j (z_j - sum_k s_k z_k + value - reference)``, by instance.

    The slopes ``s`` of the value in the logits ``z`` sum to one, so a bag's contributions sum to
    its value less the draw's `reference`. Under the mean they are ``(z_j - reference) / K``.
    """
    function, draws, parts = posterior.function, posterior.of_task(0), []
    for block in function.predictor.blocks(bags, 0):
        segments = block.segments
        total, step = (
            np.zeros(segments.offsets[-1]),
            max(VALUES_AT_ONCE // segments.offsets[-1], 1),
        )
        for some in (slice(k, k + step) for k in range(0, len(draws), step)):
            logits = function.instance_logits(block, draws[some])
            values, slopes, _ = function.pooling.pool(
                logits, segments, function.layout.split(draws[some])
            )
            rest = values - segments.sum(slopes * logits) - reference[some, None]
            total += (slopes * (logits + segments.spread(rest))).sum(axis=0)
        parts.append(total / len(draws))
    return np.concatenate(parts)
