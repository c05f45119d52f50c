"""A source hands a function each block of one task's bags, wherever those are."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from bayesmil.bags import Bags
from bayesmil.data.access import is_large, is_sparse
from bayesmil.data.blocks import Block, Copied, InPlace
from bayesmil.data.coding import Coding
from bayesmil.data.scaling import Scaling
from bayesmil.data.workers import DaskWorkers, Workers
from bayesmil.runtime import allowed_threads


class Source(Protocol):
    """One task's standardised instances."""

    @property
    def whole(self) -> Copied:
        """All of them as one block in memory."""

    def map[T](
        self, function: Callable[..., T], *arguments: Any, per_bag: np.ndarray | None = None
    ) -> list[T]:
        """``function(block, *arguments)`` for each block in order; then its part of `per_bag`."""


@dataclass(frozen=True)
class InMemory:
    """One block."""

    whole: Any

    def map[T](
        self, function: Callable[..., T], *arguments: Any, per_bag: np.ndarray | None = None
    ) -> list[T]:
        return [function(self.whole, *arguments, *(() if per_bag is None else (per_bag,)))]


@dataclass(frozen=True)
class Streamed:
    """Blocks read in place by workers, for data that are large, on disk or on a cluster."""

    bags: Bags
    scaling: Scaling
    workers: Workers

    @cached_property
    def whole(self) -> Copied:
        return Copied.of(self.bags, self.scaling)

    def map[T](
        self, function: Callable[..., T], *arguments: Any, per_bag: np.ndarray | None = None
    ) -> list[T]:
        shares = self.workers.map(_on_blocks, self.scaling, function, arguments, per_bag=per_bag)
        return [result for share in shares for result in share]


def _on_blocks[T](
    bags: Bags,
    scaling: Scaling,
    function: Callable[..., T],
    arguments: Sequence[Any],
    *per_bag: np.ndarray,
) -> list[T]:
    results, end = [], 0
    block: Block
    for block in InPlace.over(bags, scaling):
        span = slice(end, end := end + len(block.log_size))
        results.append(function(block, *arguments, *(values[span] for values in per_bag)))
    return results


def open_sources(
    bags: Bags, members: Sequence[np.ndarray], *, even: bool = False, client: Any = None
) -> tuple[Scaling, list[Source]]:
    """Each task's scaling and source. Tasks that label the very same arrays share theirs.

    `members` holds the positions of each task's bags. `even` gives all features one gain.
    """
    if client is not None and is_sparse(bags):
        raise ValueError("Sparse bags are fitted in memory: leave out client.")

    coding = Coding.learn(bags)

    def open_one(part: Bags) -> tuple[Scaling, Source]:
        workers: Workers | None = None
        if client is not None:
            workers = DaskWorkers(part, client)
        elif is_large(bags):
            workers = Workers(part, allowed_threads())
        scaling = replace(Scaling.learn(part, workers), coding=coding)
        scaling = scaling.evened() if even else scaling
        if workers is None:
            return scaling, InMemory(Copied.of(part, scaling))
        return scaling, Streamed(part, scaling, workers)

    parts = [bags[index] for index in members]
    apart = coding or bags._weights is not None
    keys = [(k if apart else 0, *map(id, part._items)) for k, part in enumerate(parts)]
    opened = {key: open_one(part) for key, part in dict(zip(keys, parts, strict=True)).items()}
    return Scaling.of_tasks([opened[key][0] for key in keys]), [opened[key][1] for key in keys]
