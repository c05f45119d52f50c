"""Predict a block of bags at a time, so that memory does not grow with the data."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from bayesmil.bags import Bags
from bayesmil.data.access import block_spans, check_finite, cut, is_large, is_sparse, loaded
from bayesmil.inference.posteriors.draws import Level, Posterior
from bayesmil.runtime import blas_threads, progress_bar

_BLOCK_VALUES = 4_000_000
"""A block's features, or the draws of its instances, take about 32 MB."""
_SPARSE_WIDTH = 1_000
"""A sparse instance counts as this many values, however many features there are."""


class Sampled(Protocol):
    """A posterior, or whatever else has draws."""

    @property
    def shape(self) -> tuple[int, int]:
        """(chains, draws)."""


def block_size(bags: Bags, n_draws: int) -> int:
    """The most instances in a block."""
    width = _SPARSE_WIDTH if is_sparse(bags) else bags.n_features
    return max(_BLOCK_VALUES // max(n_draws, width), 1)


def blockwise(
    bags: Bags,
    posterior: Sampled,
    predict: Callable[[Bags], np.ndarray],
    level: Level,
    *,
    progress: bool = False,
) -> np.ndarray:
    """Apply `predict` to blocks, and join its results along their last axis.

    At the level of instances, a bag larger than a block is cut up.
    """
    most = block_size(bags, posterior.shape[0] * posterior.shape[1])
    results: list[np.ndarray] = []
    bar = progress_bar(progress, "Predicting", len(bags), "bag")
    with bar, blas_threads(is_large(bags)):
        for span in block_spans(bags.sizes, most):
            block = loaded(bags[span])
            check_finite(block)
            whole = level == "bag" or block.sizes[0] <= most
            results.extend(map(predict, [block] if whole else cut(block, most)))
            bar.update(len(block))
    return np.concatenate(results, axis=-1)


def training_logits(posterior: Posterior, bags: Bags) -> np.ndarray:
    """Draws of the bags' values, shape (chain, draw, bag)."""
    logits = blockwise(bags, posterior, lambda block: posterior.logits(block, "bag"), "bag")
    return logits.reshape(*posterior.shape, -1)
