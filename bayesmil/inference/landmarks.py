"""Choose a kernel's landmarks, and its length scale by evidence."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesmil.bags import Bags
from bayesmil.data.access import dense, instances, stack
from bayesmil.data.memory import require_memory
from bayesmil.data.segments import Segments
from bayesmil.data.shards import Sample, Shards
from bayesmil.data.training import Training, bag_labels
from bayesmil.inference.evidence import ROUGH
from bayesmil.inference.starts import best_mode
from bayesmil.models.model import Model
from bayesmil.models.predictors.rbf import RBF, Basis, by_range, held_width, in_range
from bayesmil.models.priors.shrinkage import Shrinkage

_LENGTH_SCALES = {0.4: 0.0, 0.2: -3.0, 0.8: -3.0}
"""Candidates, as multiples of the median distance between landmarks, and their log priors."""
_OUT_OF_REACH = 2.0
"""In those distances. Even the widest candidate is there down to a twentieth."""
_FIRST_STEP = 1 / np.sqrt(3)
"""Irrational, so that no step ends just where an instance does, and rounding decides nothing."""


@dataclass(frozen=True)
class Landmarks:
    """Their `values` in the user's units, the columns that name them (`origins`), and `names`."""

    shards: Shards
    basis: Basis
    values: np.ndarray
    origins: dict[str, np.ndarray]
    names: list[str]
    reach: float = 0.0
    """If many bags have an instance that is far from all the usual ones: how far, in lengths."""

    @classmethod
    def among(cls, shards: Shards, most: int, emphasis: np.ndarray | None = None) -> Self:
        """A sample in which every bag counts the same, whatever the order of bags and instances.

        Among sparse features most instances lie together near zero, and the few that matter far
        out, where a sample misses them. Then some bags' furthest instances are landmarks too.
        Large data are known by `Shards.sample`, which does depend on their order.
        """
        check_kernel_memory(shards.bags, most)
        bags = (sample := shards.sample(held_width(most))).bags
        scaling, segments = by_range(shards, bags), Segments(bags.sizes)
        by_task = zip(shards.tasks.index(bags), bags, strict=True)
        rows = np.concatenate([in_range(scaling[task], bag) for task, bag in by_task])
        radius = np.linalg.norm(rows if emphasis is None else rows * emphasis, axis=1)
        order = np.lexsort((rows.sum(axis=1), radius.round(5)))
        chosen = _evenly(order, segments.shares, most)
        basis, furthest = Basis.on(scaling, rows[chosen], emphasis), segments.max(radius)
        if (reach := np.quantile(furthest, 0.75) / basis.length) < _OUT_OF_REACH:
            return cls._at(shards, sample, basis, chosen, 0.0)
        far = order[(radius == segments.spread(furthest))[order]]
        far = _evenly(far, radius, most // 4)
        rest = _evenly(order[~np.isin(order, far)], segments.shares, most - len(far))
        basis = Basis.on(scaling, rows[chosen := np.r_[rest, far]], emphasis)
        return cls._at(shards, sample, basis, chosen, float(reach))

    @classmethod
    def given(cls, shards: Shards, values: np.ndarray) -> Self:
        """The user's own, in the units of the first task."""
        check_kernel_memory(shards.bags, count := len(values))
        scaling = by_range(shards, shards.sample(held_width(count)).bags)
        basis = Basis.on(scaling, in_range(scaling[0], values))
        origins = {"bag": np.full(count, "(given)"), "instance": np.arange(count)}
        return cls(shards, basis, values, origins, [f"(given):{j}" for j in range(count)])

    @classmethod
    def _at(
        cls, shards: Shards, sample: Sample, basis: Basis, chosen: np.ndarray, reach: float
    ) -> Self:
        bags, tasks, places = shards.bags, shards.tasks, Segments(sample.bags.sizes).locate(chosen)
        owners, within = sample.owners[places[0]], np.concatenate(sample.positions)[chosen]
        origins = {"bag": bags.ids[owners]}
        if tasks.names is not None:
            origins["bag_task"] = tasks.names[tasks.index(bags)[owners]]
        names = [f"{bag}:{j}" for bag, j in zip(bag_labels(bags)[owners], within, strict=True)]
        values = dense(stack(instances(sample.bags, *places)))
        return cls(shards, basis, values, origins | {"instance": within}, names, reach)

    def predictor(
        self, length_scale: float, y: np.ndarray, kind: type[RBF] = RBF
    ) -> tuple[RBF, Training]:
        """The predictor of this width, and the bags as it reads them."""
        return kind.on(self.basis.stretched(length_scale), self.shards, y, self.names)

    def best_length_scale(self, y: np.ndarray, quick: Callable[[RBF], Model[Shrinkage]]) -> float:
        """That of greatest evidence under the model that `quick` makes around each predictor."""

        def score(candidate: float) -> float:
            predictor, data = self.predictor(candidate, y)
            mode = best_mode(quick(predictor), data, **ROUGH)
            return mode.log_evidence + candidates[candidate]

        candidates = _LENGTH_SCALES | ({round(self.reach, 1): 0.0} if self.reach else {})
        return max(candidates, key=score)


def check_kernel_memory(bags: Bags, n_landmarks: int) -> None:
    count = min(n_landmarks, int(bags.sizes.sum()))
    require_memory(
        count * (6 * count + 4 * bags.n_features + (largest := int(bags.sizes.max()))),
        f"A kernel on {count:,} landmarks, for a bag of {largest:,} instances,",
        'Use fewer landmarks or smaller bags, or kernel="linear".',
    )


def _evenly(order: np.ndarray, chances: np.ndarray, most: int) -> np.ndarray:
    """At most `most` of the positions in `order`, at even steps of their summed `chances`."""
    if len(order) <= most or not most:
        return order[:most]
    shares, certain = chances[order].clip(min=1e-12), np.zeros(len(order), bool)
    while True:
        included = np.where(certain, 1, shares * (most - certain.sum()) / shares[~certain].sum())
        if not (included > 1).any():
            return order[np.searchsorted(included.cumsum(), np.arange(most) + _FIRST_STEP)]
        certain |= included > 1
