"""Whether a few instances carry the label, or the whole bag.

The focus alone does not say: beside large weights a small one still picks witnesses out, and among
instances that are all alike a large one picks none. So this also goes by the slopes ``s`` of a
bag's value in its ``K`` focused logits, through their evenness::

    ((sum s)^2 / sum s^2 - 1) / (K - 1)

That is 0 if one instance decides, and 1 if all count alike.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from bayesmil.bags.matrices import listing
from bayesmil.data.blocks import Block
from bayesmil.data.training import Training
from bayesmil.inference.checks.calibration import unskilled
from bayesmil.inference.checks.draws import tasks_of
from bayesmil.inference.checks.verdict import Check
from bayesmil.inference.posteriors.draws import Draws
from bayesmil.models.model import BagFunction

_FEW, _ALIKE, _TIMES_FOCUS = 0.45, 0.85, 3
"""In evenness. Below the first a few instances carry the label: under noisy-OR their logits' sd
within a bag is above 1.1. The whole bag does above the second, or that many times the focus."""
WHOLE, _UNKNOWN = 2, 3
_BAGS, _DRAWS = 50, 16
"""They give the mean evenness to within about 0.03."""
_SENTENCES = (
    "A few instances carry the label{}: those that stand out in their bag.",
    "Neither a few instances nor the whole bag clearly carry the label{}: both may count.",
    "The whole bag carries the label{}: every instance differs a little. Instance scores and maps "
    "rank the instances, and locate nothing.",
    "With so little skill, the fit cannot tell whether a few instances or all carry the label{}.",
)


def evenness(posterior: Draws, data: Training, idata: xr.DataTree) -> Any:
    """Each task's mean, over some draws and some training bags; NaN if it has no skill."""
    means = []
    for task, (source, index) in enumerate(zip(data.sources, data.members, strict=True)):
        order = np.random.default_rng(0).permutation(len(index))
        wanted = np.lexsort((order, data.bags.sizes[index] == 1)).argsort() < _BAGS
        draws = posterior.of_task(task)
        draws = draws[np.linspace(0, len(draws) - 1, _DRAWS).astype(int)]
        beyond_one = source.sample(wanted, _counting, posterior.function, draws) - 1
        others = data.bags.sizes[index][wanted] - 1
        means.append((beyond_one / others.clip(min=1)).sum() / max(np.count_nonzero(others), 1))
    failed = unskilled(idata)
    return np.where([name in failed for name, _ in tasks_of(idata)], np.nan, means).squeeze()[()]


def _counting(block: Block, function: BagFunction, draws: np.ndarray) -> np.ndarray:
    logits, segments = function.focused(block, draws), block.segments
    slopes = function.pooling.plain.pool(logits, segments, function.layout.split(draws)).slopes
    slopes = slopes.astype(float) + np.finfo(np.float32).tiny
    return (segments.sum(slopes) ** 2 / segments.sum(slopes**2)).mean(axis=0)


def carriers(idata: xr.DataTree) -> np.ndarray | None:
    """The number of each task's sentence, if the focus was learned."""
    if (focus := idata["posterior"].get("focus")) is None:
        return None
    even, mean = np.atleast_1d(focus.attrs["evenness"], focus.mean(("chain", "draw")))
    alike = even > np.minimum(_ALIKE, _TIMES_FOCUS * mean)
    return np.select([np.isnan(even), alike], [_UNKNOWN, WHOLE], even > _FEW)


def speaker(members: Mapping[str, xr.DataTree]) -> str:
    """The member whose focus stands for an average's: the linear one, unless it has no skill."""
    kinds = carriers(members["linear"]) if "linear" in members else None
    return "kernel" if kinds is not None and _UNKNOWN in kinds else "linear"


def check_focus(idata: xr.DataTree) -> Check | None:
    """A sentence for each kind of task."""
    if (kinds := carriers(idata)) is None:
        return None
    means = idata["posterior"]["focus"].mean(("chain", "draw"))
    sentences = []
    for kind in np.unique(kinds):
        own = np.atleast_1d(means)[kinds == kind]
        ends = " to ".join(dict.fromkeys(f"{end:.2f}" for end in (own.min(), own.max())))
        whose = ""
        if len(own) < len(kinds):
            whose = f" in the tasks {listing(means['task'].to_numpy()[kinds == kind])}"
        sentences.append(_SENTENCES[kind].format(f"{whose} (focus {ends})"))
    return Check("focus", "ok", " ".join(sentences))
