"""A source hands a function each block of one task's bags, wherever those are."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from bayesmil.bags import Bags
from bayesmil.data.blocks import Block, Copied
from bayesmil.data.workers import Workers


class Reader(Protocol):
    """What turns one task's bags into blocks: a predictor."""

    def held(self, bags: Bags, task: int) -> Copied:
        """All of them, in memory."""

    def walk(self, bags: Bags, task: int) -> Iterator[Block]:
        """A few at a time."""


class Source(Protocol):
    """One task's instances, as a predictor reads them."""

    @property
    def whole(self) -> Copied:
        """All of them as one block in memory."""

    def map[T](
        self, function: Callable[..., T], *arguments: Any, per_bag: np.ndarray | None = None
    ) -> list[T]:
        """``function(block, *arguments)`` for each block in order; then its part of `per_bag`."""

    def sample(
        self, wanted: np.ndarray, function: Callable[..., np.ndarray], *arguments: Any
    ) -> np.ndarray:
        """The results by bag (the last axis) of the `wanted` bags. Others may go unread."""


@dataclass(frozen=True)
class InMemory:
    """One block."""

    whole: Any

    def map[T](
        self, function: Callable[..., T], *arguments: Any, per_bag: np.ndarray | None = None
    ) -> list[T]:
        return [function(self.whole, *arguments, *(() if per_bag is None else (per_bag,)))]

    def sample(
        self, wanted: np.ndarray, function: Callable[..., np.ndarray], *arguments: Any
    ) -> np.ndarray:
        return function(self.whole, *arguments)[..., wanted]


@dataclass(frozen=True)
class Streamed:
    """Blocks that workers make as they go, for data that are large, on disk or on a cluster."""

    bags: Bags
    reader: Reader
    task: int
    workers: Workers

    @cached_property
    def whole(self) -> Copied:
        return self.reader.held(self.bags, self.task)

    def map[T](
        self, function: Callable[..., T], *arguments: Any, per_bag: np.ndarray | None = None
    ) -> list[T]:
        given = self.reader, self.task, function, arguments
        shares = self.workers.map(_on_blocks, *given, per_bag=per_bag)
        return [result for share in shares for result in share]

    def sample(
        self, wanted: np.ndarray, function: Callable[..., np.ndarray], *arguments: Any
    ) -> np.ndarray:
        given = self.reader, self.task, function, arguments
        shares = self.workers.map(_on_wanted, *given, per_bag=wanted)
        return np.concatenate([result for share in shares for result in share], axis=-1)


def _on_wanted(bags: Bags, *given: Any) -> list[Any]:
    *others, wanted = given
    return _on_blocks(bags[wanted], *others) if wanted.any() else []


def _on_blocks[T](
    bags: Bags,
    reader: Reader,
    task: int,
    function: Callable[..., T],
    arguments: Sequence[Any],
    *per_bag: np.ndarray,
) -> list[T]:
    results, end = [], 0
    for block in reader.walk(bags, task):
        span = slice(end, end := end + len(block.log_size))
        results.append(function(block, *arguments, *(values[span] for values in per_bag)))
    return results
