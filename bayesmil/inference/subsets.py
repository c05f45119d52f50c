"""A linear predictor's likelihood on the instances that matter, for data too large to pass often.

One pass over all instances picks a weighted subset of each bag that has the bag's true value and
Jacobian at the current parameters (see `bayesmil.data.subset`). Many steps are then made on that
subset alone, and another pass brings it up to date.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesmil.data.access import is_sparse
from bayesmil.data.blocks import Block, Copied
from bayesmil.data.sources import InMemory, Source
from bayesmil.data.subset import by_slope, flattened, starts_for, with_means
from bayesmil.data.training import Training
from bayesmil.inference.blockwise import some_instances
from bayesmil.inference.evidence import Mode, maximise_evidence
from bayesmil.inference.fit import pass_cost
from bayesmil.inference.log_likelihood import LogLikelihood
from bayesmil.models.model import BagFunction
from bayesmil.models.priors.shrinkage import Shrinkage

_COSTLY, _BUDGET = 20_000_000, 5_000_000
"""The `pass_cost` from which a search runs on subsets, and that which they aim at."""
_LEAST, _MOST_VALUES, _SAVING = 24, 25_000_000, 8
"""The fewest instances of a bag; the most values of a search's; how many times smaller it is."""
_ROUNDS, _SETTLED = 10, 0.012
"""The rounds end when one converges within this much log evidence, for each bag, of its start."""
_STEPS = 5
"""Each round may take this many more steps than the last: early subsets do not hold for long."""
_REACH = 1.5, 0.5
"""With few bags, a round may move the logits by this sd, plus this share of the sd they have."""
_MANY_INSTANCES, MANY_BAGS = 100_000, 500
"""From here on a pass costs more than the algebra, and the posterior is nearly Gaussian."""
_BAGS_PER_COLUMN, _SHARP = 4, 1.0
"""With fewer bags, a search could fit the labels to the luck of the samples. So those are
`flattened` until the logits have this sd, and a few instances decide."""


def most_of_a_bag(data: Training, budget: float) -> int:
    """How many instances of each bag a pass of this cost affords; zero if they are read sparse."""
    if is_sparse(data.bags) and data.features is None:
        return 0
    return max(int(budget / (len(data.coords["feature"]) + 64) / len(data.bags)), _LEAST)


def near(
    likelihood: LogLikelihood, draws: np.ndarray, most: int, turn: int, flat: bool = False
) -> LogLikelihood:
    """On subsets that suit `draws` of shape (draws, tasks, parameters). Each `turn` has its own."""
    sources: list[Source] = []
    for task, (source, y) in enumerate(zip(likelihood.sources, likelihood.labels, strict=True)):
        given = likelihood.function, draws[:, task], most, flat
        parts = source.map(_subset, *given, per_bag=starts_for(len(y), turn))
        sources.append(InMemory(Copied.joined(parts)))
    return replace(likelihood, sources=sources)


def _subset(
    block: Block,
    function: BagFunction,
    draws: np.ndarray,
    most: int,
    flat: bool,
    starts: np.ndarray,
) -> Copied:
    pooling, p = function.pooling, function.layout.split(draws)
    pooled = pooling.plain.pool(logits := function.focused(block, draws), block.segments, p)
    spread_over = None if pooling.selective else logits.mean(axis=0)
    subset = by_slope(block, pooled.slopes.mean(axis=0), most, starts, spread_over)
    if pooling.plain is not pooling:
        subset = with_means(subset, block)
    if flat:
        own = pooling.plain.pool(function.focused(subset, draws), subset.segments, p)
        subset = flattened(subset, own.slopes[0])
    subset.segments.corrections = (pooled.values - function.values(subset, draws)).mean(axis=0)
    return subset


def climb(
    likelihood: LogLikelihood,
    data: Training,
    prior: Shrinkage,
    start: np.ndarray | None = None,
    **options: Any,
) -> Mode:
    """`maximise_evidence`, whose first steps are on subsets if passes are costly."""
    bags, most = data.bags, most_of_a_bag(data, _BUDGET)
    options["spare_passes"] = bags.sizes.sum() >= _MANY_INSTANCES and len(bags) >= MANY_BAGS
    width, few = len(data.coords["feature"]), np.minimum(bags.sizes, most).sum()
    costly = pass_cost(bags.sizes.sum(), width, len(data.tasks)) >= _COSTLY
    saves = 0 < few <= min(bags.sizes.sum() / _SAVING, _MOST_VALUES / width)
    # What is pruned on the strength of a subset would never come back.
    if prior.prunes or not (costly and saves):
        return maximise_evidence(likelihood, prior, start, **options)
    mode = _on_subsets(likelihood, data, most, prior, start, options)
    if mode is None:
        return maximise_evidence(likelihood, prior, start, **options)
    exact = maximise_evidence(likelihood, mode.prior, mode.point.u, **options)
    return after(mode, exact)


def _on_subsets(
    likelihood: LogLikelihood,
    data: Training,
    most: int,
    prior: Shrinkage,
    start: np.ndarray | None,
    options: dict[str, Any],
) -> Mode | None:
    """Search in rounds, each on a new subset. None if they do not settle."""
    function, u = likelihood.function, np.zeros_like(prior.variance) if start is None else start
    wide = min(map(len, data.labels)) < _BAGS_PER_COLUMN * len(data.coords["feature"])
    samples = [some_instances(function.predictor, data, task) for task in range(len(data.tasks))]

    def spread(offsets: np.ndarray) -> float:
        """The sd of the instances' logits, in the task where that is largest."""
        weights = function.layout.split(prior.offsets(offsets))["w"]
        return max(block.times(w).std() for block, w in zip(samples, weights, strict=True))

    so_far = None
    for turn in range(_ROUNDS):
        flat = wide and function.pooling.selective and spread(u) < _SHARP
        subset = near(likelihood, (prior.mean + prior.offsets(u))[None], most, turn, flat)
        brief: dict[str, Any] = {"max_iter": min(_STEPS * (turn + 1), options["max_iter"])}
        mode = maximise_evidence(subset, prior, u, **options | brief)
        so_far = mode if so_far is None else after(so_far, mode)
        step, reach = mode.point.u - u, _REACH[0] + _REACH[1] * spread(u)
        reach = reach if wide else max(reach, 2 * spread(step))
        gain = abs(mode.evidence_path[-1] - mode.evidence_path[0])
        if mode.converged and gain < _SETTLED * len(data.y) and spread(step) < reach:
            return so_far
        prior, u = mode.prior, u + step * reach / max(spread(step), reach)
    return None


def after(first: Any, second: Mode) -> Mode:
    """`second`, with the steps of both. Of `first`, only the paths are read."""
    return replace(
        second,
        evidence_path=np.concatenate([first.evidence_path, second.evidence_path]),
        precision_path=np.concatenate([first.precision_path, second.precision_path]),
    )
