"""Choose how the solver reaches a task's instances: in memory, streamed, or on a cluster."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayesmil.bags import Bags
from bayesmil.bags.container import identities
from bayesmil.bags.segments import is_large, is_sparse
from bayesmil.bags.shards import DaskShards, Shards
from bayesmil.estimators.runtime import allowed_threads
from bayesmil.models.noisy_or import BagSums, Design
from bayesmil.models.scaling import Scaling
from bayesmil.models.streaming import StreamedDesign


@dataclass(frozen=True)
class TaskData:
    """One task's bags and their scaling. Without `shards` they take the plain path."""

    bags: Bags
    scaling: Scaling
    shards: Shards | None

    @cached_property
    def sums(self) -> BagSums:
        if self.shards is None:
            return Design(self.bags, self.scaling)
        return StreamedDesign(self.shards, self.scaling)


def task_data(bags: Bags, members: list[np.ndarray], *, even: bool, client: Any) -> list[TaskData]:
    """Each task's data. Tasks that label the very same bags share theirs."""
    if client is not None and is_sparse(bags):
        raise ValueError("Sparse bags are fitted in memory: leave out client.")
    made: dict[tuple[int, ...], TaskData] = {}
    parts = [bags[index] for index in members]
    for part in parts:
        if (key := identities(part)) in made:
            continue
        shards: Shards | None = None
        if client is not None:
            shards = DaskShards(part, client)
        elif is_large(bags):
            shards = Shards(part, allowed_threads())
        scaling = Scaling.learn(part, shards)
        made[key] = TaskData(part, scaling.evened() if even else scaling, shards)
    return [made[identities(part)] for part in parts]
