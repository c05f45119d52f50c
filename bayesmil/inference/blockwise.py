"""Predict a block of bags at a time, so that memory does not grow with the data."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from bayesmil.bags import Bags
from bayesmil.data.access import (
    block_spans,
    check_finite,
    cut,
    instances,
    is_large,
    is_sparse,
    loaded,
)
from bayesmil.data.blocks import Block
from bayesmil.data.memory import VALUES_AT_ONCE
from bayesmil.data.segments import Segments
from bayesmil.data.training import Training
from bayesmil.inference.posteriors.draws import Draws, Level, Posterior
from bayesmil.models.model import BagFunction
from bayesmil.models.parts import Likelihood, Predictor
from bayesmil.runtime import blas_threads, progress_bar

_SPARSE_WIDTH = 1_000
"""A sparse instance counts as this many values, however many features there are."""
_SOME_INSTANCES = 100
"""They give an sd to within 7%."""
CHECKED_DRAWS = 16
"""They share one pass over all instances, and the mean over all bags is already precise."""


class Sampled(Protocol):
    """A posterior, or whatever else has draws."""

    @property
    def shape(self) -> tuple[int, int]:
        """(chains, draws)."""


def block_size(bags: Bags, n_draws: int) -> int:
    """The most instances in a block."""
    width = _SPARSE_WIDTH if is_sparse(bags) else bags.n_features
    return max(VALUES_AT_ONCE // max(n_draws, width), 1)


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


def some_instances(predictor: Predictor, data: Training, task: int) -> Block:
    """A fixed sample of one task's, as bags of one: enough to show the spread of their logits."""
    segments = Segments((bags := data.bags[data.members[task]]).sizes)
    chosen = segments.sample(_SOME_INSTANCES, np.random.default_rng(0))
    return predictor.copied(instances(bags, *segments.locate(chosen)), task)


@dataclass(frozen=True)
class OnSubsets:
    """Each task's `values` (draw, bag) as a fit saw them, from so many instances in all."""

    values: list[np.ndarray]
    n_instances: int

    @classmethod
    def of(
        cls, function: BagFunction, subsets: list[Block] | None, theta: np.ndarray
    ) -> Self | None:
        """For draws of shape (draw, task, parameter). None if there are no `subsets`."""
        if subsets is None:
            return None
        values = [function.values(block, theta[:, task]) for task, block in enumerate(subsets)]
        return cls(values, sum(block.segments.offsets[-1] for block in subsets))

    def checked(
        self, posterior: Draws, likelihood: Likelihood, data: Training
    ) -> tuple[np.ndarray, dict[str, float]]:
        """The kept bags' `training_logits`, and how far they are from those on all instances.

        The error is the mean of `score_gaps` in a few draws, and takes one pass.
        """
        function, count = posterior.function, len(self.values[0])
        some = np.unique(np.linspace(0, count - 1, CHECKED_DRAWS).astype(int))
        logits, gaps = np.empty((1, count, len(data.kept))), []
        for task, (index, values) in enumerate(zip(data.members, self.values, strict=True)):
            logits[..., np.isin(data.kept, index)] = values[:, np.isin(index, data.kept)]
            theta = posterior.of_task(task)[some]
            exact = np.hstack(data.sources[task].map(function.values, theta))
            at = likelihood.of_labels.at(function.layout.split(theta))
            gaps.append(score_gaps(at, exact, values[some], data.labels[task].y))
        share, error = self.n_instances / data.bags.sizes.sum(), np.abs(np.hstack(gaps)).mean()
        return logits.reshape(*posterior.shape, -1), {
            "subset_share": float(share),
            "subset_error": float(error),
        }


def score_gaps(
    likelihood: Likelihood, exact: np.ndarray, approximate: np.ndarray, y: np.ndarray
) -> np.ndarray:
    """Between two sets of values. For labels of 0 and 1 it is the gap in probability.

    Others are scaled as if a bag said as much as such a label can, whose weight is a quarter.
    """
    gaps = likelihood.score(exact, y) - likelihood.score(approximate, y)
    if not likelihood.plain.binary:
        gaps /= 2 * np.sqrt(likelihood.weight(approximate, y).mean())
    return gaps
