"""The training data of a fit, arranged task by task."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesmil.bags import Bags
from bayesmil.data.blocks import Copied
from bayesmil.data.groups import Grouping
from bayesmil.data.labels import Labels
from bayesmil.data.shards import Shards
from bayesmil.data.sources import Reader, Source, Streamed
from bayesmil.data.tasks import Tasks
from bayesmil.data.units import are_alone, fold_units

_MOST_BAGS = 2_000
"""Results by bag and by draw are kept for at most this many, so that they stay small."""


@dataclass(frozen=True)
class Training:
    """The user's `bags`, a label for each, and for each task a source of what the predictor reads.

    `features` names the columns of those sources, if they are not the bags' own. Through
    `shards` another predictor can read the same bags.
    """

    bags: Bags
    y: np.ndarray
    tasks: Tasks
    sources: list[Source]
    features: list[str] | None = None
    shards: Shards | None = None

    @classmethod
    def of(
        cls,
        shards: Shards,
        reader: Reader,
        y: np.ndarray,
        width: int | None = None,
        features: list[str] | None = None,
    ) -> Self:
        """The bags as `reader` reads them. They are streamed if `is_large` at this `width`."""
        return cls(shards.bags, y, shards.tasks, shards.sources(reader, width), features, shards)

    @cached_property
    def members(self) -> list[np.ndarray]:
        return self.tasks.members(self.bags)

    @cached_property
    def grouping(self) -> Grouping:
        return Grouping.of(self.bags, self.y, self.tasks.index(self.bags))

    @cached_property
    def sample_weights(self) -> np.ndarray:
        """How many bags each one stands for."""
        return np.ones(len(self.y)) if self.bags._weights is None else self.bags._weights

    @cached_property
    def weights(self) -> np.ndarray:
        """How many labels each one stands for."""
        return self.sample_weights * self.grouping.shares

    @property
    def is_weighted(self) -> bool:
        return bool((self.weights != 1).any())

    @cached_property
    def labels(self) -> list[Labels]:
        """Each task's."""
        every = Labels(self.y, self.weights, self.grouping.codes)
        return [every[index] for index in self.members]

    @cached_property
    def alone(self) -> np.ndarray:
        """Of the `kept` bags: which have no copy, and no bag of their patient, in their task."""
        return are_alone(fold_units(self.bags) * len(self.tasks) + self.tasks.index(self.bags))[
            self.kept
        ]

    def of_task(self, task: int) -> Self:
        """One task's, as if it were the only one."""
        own, sources = self.members[task], [self.sources[task]]
        return type(self)(self.bags[own], self.y[own], Tasks(), sources, self.features)

    @cached_property
    def sample(self) -> Copied:
        """The instances of a model without tasks as one block; if they are large, some of them."""
        if not isinstance(source := self.sources[0], Streamed):
            return source.whole
        assert self.shards is not None
        return source.reader.held(self.shards.sample().bags, 0)

    @cached_property
    def kept(self) -> np.ndarray:
        return kept_bags(len(self.y))

    @cached_property
    def coords(self) -> dict[str, Any]:
        """The labels of the dims "feature", "bag" and "task". Unnamed features are numbered."""
        names = self.bags.feature_names if self.features is None else self.features
        features = np.arange(self.bags.n_features) if names is None else np.array(names, object)
        tasks = dict.fromkeys(self.tasks.dims, self.tasks.names)
        return {"feature": features, "bag": bag_labels(self.bags)} | tasks


def kept_bags(n_bags: int) -> np.ndarray:
    """The training bags that a fit keeps results for: all, or a fixed random sample."""
    return np.sort(np.random.default_rng(0).permutation(n_bags)[:_MOST_BAGS])


def bag_labels(bags: Bags) -> np.ndarray:
    """Bag ids as coordinates, which ArviZ needs to be distinct.

    Repeated ids are told apart by their task (``"id (task)"``), then by a count (``"id #2"``).
    """
    labels = pd.Series(bags.ids)
    if labels.is_unique:
        return bags.ids
    labels = labels.astype(str)
    if bags.tasks is not None:
        labels += " (" + bags.tasks.astype(str) + ")"
    count = labels.groupby(labels).cumcount()
    return labels.where(count == 0, labels + " #" + (count + 1).astype(str)).to_numpy(dtype=str)
