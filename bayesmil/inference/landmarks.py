"""Choose a kernel's landmarks, and its length scale by evidence."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from sklearn.metrics.pairwise import euclidean_distances

from bayesmil.bags import Bags
from bayesmil.data.coding import SEVERAL
from bayesmil.data.memory import require_memory
from bayesmil.data.scaling import Scaling
from bayesmil.data.segments import Segments
from bayesmil.data.shards import Shards
from bayesmil.data.training import Training
from bayesmil.data.units import fold_units
from bayesmil.inference.evidence import ROUGH
from bayesmil.inference.modes import best_mode
from bayesmil.models.model import Model
from bayesmil.models.predictors.rbf import RBF, Basis, by_range, from_range, held_width, in_range
from bayesmil.models.priors.shrinkage import Shrinkage

_LENGTH_SCALES = {0.4: 0.0, 0.2: -3.0, 0.8: -3.0}
"""Candidates, as multiples of the basis's length, and their log priors."""
_OUT_OF_REACH = 2.0
"""In those lengths. Even the widest candidate is there down to a twentieth."""
_SAME = 1e-3
"""In those lengths: as near as rounding leaves a copy."""
_FIRST_STEP = 1 / np.sqrt(3)
"""Irrational, so that no step ends just where an instance does, and rounding decides nothing."""


@dataclass(frozen=True)
class Landmarks:
    """Their `values` in the user's units, and the columns that name an example of each."""

    shards: Shards
    basis: Basis
    values: np.ndarray
    origins: dict[str, np.ndarray]
    averaged: bool = True
    """False if one is a training instance itself."""
    reach: float = 0.0
    """If many bags have an instance that is far from all the usual ones: how far, in lengths."""

    @classmethod
    def among(cls, shards: Shards, most: int, emphasis: np.ndarray | None = None) -> Self:
        """Each is the mean of an example and of the nearest instances of two other patients.

        No instance enters two of them, so that none can be solved for. The examples are a sample in
        which every bag counts the same, whatever the order of bags and instances, and their median
        distance is the basis's length.

        Among sparse features most instances lie together near zero, and the few that matter far
        out, where a sample misses them. Then some bags' furthest instances are examples too.
        Large data are known by `Shards.sample`, which does depend on their order.
        """
        check_kernel_memory(shards.bags, most)
        bags = (sample := shards.sample(held_width(most))).bags
        scaling, segments = by_range(shards, bags), Segments(bags.sizes)
        rows, task = _in_range(scaling, shards, bags), shards.tasks.index(bags)
        most = min(most, max(len(rows) // SEVERAL, 1))
        radius = np.linalg.norm(seen := rows if emphasis is None else rows * emphasis, axis=1)
        order = np.lexsort((rows.sum(axis=1), radius.round(5)))
        chosen = _evenly(order, segments.shares, most)
        basis, furthest = Basis.on(scaling, rows[chosen], emphasis), segments.max(radius)
        if (reach := np.quantile(furthest, 0.75) / basis.length) >= _OUT_OF_REACH:
            far = order[(radius == segments.spread(furthest))[order]]
            far = _evenly(far, radius, most // 4)
            rest = _evenly(order[~np.isin(order, far)], segments.shares, most - len(far))
            basis = Basis.on(scaling, rows[chosen := np.r_[rest, far]], emphasis)

        units = fold_units(shards.bags)[sample.owners]
        units = segments.spread(units if len(set(units)) >= SEVERAL else sample.owners)
        parts = order[_with_nearest(seen[order], units[order], order.argsort()[chosen[::-1]])][::-1]
        basis = replace(basis, landmarks=rows[parts].mean(axis=1)).stretched(1)
        owner = segments.locate(parts[:, 0])[0]
        origins = {"bag": bags.ids[owner]}
        if shards.tasks.names is not None:
            origins["bag_task"] = shards.tasks.names[task[owner]]
        origins["instance"] = np.concatenate(sample.positions)[parts[:, 0]]
        values = from_range(scaling[task[owner]], basis.landmarks)
        return cls(shards, basis, values, origins, reach=float(reach) * (reach >= _OUT_OF_REACH))

    @classmethod
    def given(cls, shards: Shards, values: np.ndarray) -> Self:
        """The user's own, in the units of the first task."""
        check_kernel_memory(shards.bags, count := len(values))
        scaling = by_range(shards, bags := shards.sample(held_width(count)).bags)
        basis = Basis.on(scaling, in_range(scaling[0], values))
        apart = euclidean_distances(basis.landmarks, _in_range(scaling, shards, bags)).min()
        origins = {"bag": np.full(count, "(given)"), "instance": np.arange(count)}
        whole = bags.sizes.sum() == shards.bags.sizes.sum()  # Else any instance may be among them.
        return cls(shards, basis, values, origins, bool(whole and apart > _SAME * basis.length))

    def predictor(
        self, length_scale: float, y: np.ndarray, kind: type[RBF] = RBF
    ) -> tuple[RBF, Training]:
        """The predictor of this width, and the bags as it reads them."""
        return kind.on(self.basis.stretched(length_scale), self.shards, y)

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


def _in_range(scaling: Scaling, shards: Shards, bags: Bags) -> np.ndarray:
    by_task = zip(shards.tasks.index(bags), bags, strict=True)
    return np.concatenate([in_range(scaling[task], bag) for task, bag in by_task])


def _with_nearest(rows: np.ndarray, units: np.ndarray, examples: np.ndarray) -> np.ndarray:
    """For each of the `examples` that can have them: it, and the nearest free rows of other units.

    Positions of shape (examples, `SEVERAL`).
    """
    free, parts = np.ones(len(rows), bool), []
    free[examples], size = False, min(SEVERAL, len(set(units)))
    for first, apart in zip(examples, euclidean_distances(rows[examples], rows), strict=True):
        part, allowed = [first], free & (units != units[first])
        while len(part) < size and allowed.any():
            part.append(np.where(allowed, apart.round(5), np.inf).argmin())
            allowed &= units != units[part[-1]]
        if len(part) == size:
            free[part] = False
            parts.append(part)
        else:
            free[first] = True
    return np.array(parts or [[*np.unique(units, return_index=True)[1]]])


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
