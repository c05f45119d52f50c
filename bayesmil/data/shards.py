"""Training bags shared out among workers, and what a predictor learns of them without labels."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from bayesmil.bags import Bags
from bayesmil.data.access import is_large, is_sparse, pieces
from bayesmil.data.coding import SEVERAL, Coding
from bayesmil.data.scaling import Scaling
from bayesmil.data.sources import InMemory, Reader, Source, Streamed
from bayesmil.data.tasks import Tasks
from bayesmil.data.workers import DaskWorkers, Workers
from bayesmil.runtime import allowed_threads

_SAMPLE_BAGS, _SAMPLE_INSTANCES, _SAMPLE_VALUES = 128, 4_096, 4_000_000
"""Of each task. Enough for several times as many instances as a kernel has landmarks."""


class Sample(NamedTuple):
    """Some instances of some `bags`: those at `owners`, and in each those at `positions`."""

    bags: Bags
    owners: np.ndarray
    positions: list[np.ndarray]


@dataclass(frozen=True)
class Shards:
    """Each task's `parts` and their `workers`. Tasks that label the very same arrays share both."""

    bags: Bags
    tasks: Tasks
    parts: list[Bags]
    workers: list[Workers]

    @classmethod
    def of(cls, bags: Bags, tasks: Tasks, client: Any = None) -> Self:
        if client is not None and is_sparse(bags):
            raise ValueError("Sparse bags are fitted in memory: leave out client.")
        threads = allowed_threads() * is_large(bags)
        apart = bags.covariates is not None or bags._weights is not None
        parts = [bags[index] for index in tasks.members(bags)]
        keys = [(k if apart else 0, *map(id, part._items)) for k, part in enumerate(parts)]
        workers = {
            key: Workers(part, threads) if client is None else DaskWorkers(part, client)
            for key, part in dict(zip(keys, parts, strict=True)).items()
        }
        return cls(bags, tasks, parts, [workers[key] for key in keys])

    @cached_property
    def scaling(self) -> Scaling:
        """With a row for each task, in one pass. A task of one or two bags has that of all."""
        if self.tasks.alike:
            scalings = [Scaling.learn(self.bags, *dict.fromkeys(self.workers))] * len(self.parts)
        else:
            scalings = self._each(lambda t: Scaling.learn(self.parts[t], self.workers[t]))
        few = [t for t, part in enumerate(self.parts) if len(part) < SEVERAL]
        if few and not self.tasks.alike:
            of_all = Scaling.learn(self.bags)
            scalings = [of_all if t in few else own for t, own in enumerate(scalings)]
        return replace(Scaling.of_tasks(scalings), coding=Coding.learn(self.bags))

    def smoothed(self, amount: float) -> Self:
        """The same, with this smoothing in their `scaling`."""
        vars(other := replace(self))["scaling"] = replace(self.scaling, smoothing=amount)
        return other

    def sample(self, width: int = 0) -> Sample:
        """All instances, unless they are large as dense rows or at this `width`.

        Otherwise evenly spaced instances of evenly spaced bags, with each bag's furthest one.
        """
        if is_large(self.bags, width=max(self.bags.n_features, width)):
            return self._sample
        return Sample(self.bags, np.arange(len(self.bags)), [*map(np.arange, self.bags.sizes)])

    def sources(self, reader: Reader, width: int | None) -> list[Source]:
        """Each task's."""

        def source(task: int) -> Source:
            part, workers = self.parts[task], self.workers[task]
            if isinstance(workers, DaskWorkers) or is_large(self.bags, width=width):
                return Streamed(part, reader, task, workers)
            return InMemory(reader.held(part, task))

        return self._each(source)

    def _each[T](self, of_task: Callable[[int], T]) -> list[T]:
        firsts = [self.workers.index(workers) for workers in self.workers]
        results = {task: of_task(task) for task in set(firsts)}
        return [results[task] for task in firsts]

    @cached_property
    def _sample(self) -> Sample:
        total = np.clip(_SAMPLE_VALUES // self.bags.n_features, 1_000, _SAMPLE_INSTANCES)
        found: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        for task, index in enumerate(self.tasks.members(self.bags)):
            enough = max(_SAMPLE_BAGS, int(total / self.bags.sizes[index].mean()))
            wanted = np.isin(np.arange(len(index)), _evenly(len(index), enough))
            given = self.scaling[task], max(total // wanted.sum(), 1)
            shares = self.workers[task].map(_sampled, *given, per_bag=wanted)
            found |= dict(zip(index[wanted], (bag for s in shares for bag in s), strict=True))
        owners = np.array(sorted(found))
        rows, positions = zip(*(found[k] for k in owners), strict=True)
        return Sample(self.bags[owners]._with_values(rows), owners, list(positions))


def _evenly(size: int, most: int) -> np.ndarray:
    count = min(size, most)
    return ((np.arange(count) + 0.5) * size / count).astype(int)


def _sampled(
    bags: Bags, scaling: Scaling, count: int, wanted: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    """The rows of each `wanted` bag, and their positions in it."""
    found = []
    for k in np.flatnonzero(wanted):
        rows: dict[int, np.ndarray] = {}
        even, end, longest = _evenly(bags.sizes[k], count), 0, (-1.0, 0, np.empty(0))
        for piece in pieces(bags[[k]]):
            z = scaling.transform(piece, np.float32)
            far = int((lengths := np.vecdot(z, z)).argmax())
            longest = max(longest, (lengths[far], end + far, piece[far].copy()), key=lambda x: x[0])
            own = even[(even >= end) & (even < end + len(piece))]
            rows |= dict(zip(own, piece[own - end], strict=True))
            end += len(piece)
        rows[longest[1]] = longest[2]
        found.append((np.array([rows[j] for j in sorted(rows)]), np.array(sorted(rows))))
    return found
