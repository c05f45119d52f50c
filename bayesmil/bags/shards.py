"""Apply a function to consecutive parts of the bags: on threads, or on a Dask cluster."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numpy as np

from bayesmil.bags.container import Bags

_PARTS_PER_WORKER = 4


class Shards:
    """Bags in parts of about equal size, worked on by threads.

    Threads suffice, because BLAS and NumPy's loops release the interpreter's lock.
    """

    def __init__(self, bags: Bags, workers: int) -> None:
        ends = np.cumsum(bags.sizes)
        marks = np.linspace(0, ends[-1], workers * _PARTS_PER_WORKER + 1)
        cuts = np.unique(np.searchsorted(ends, marks, side="right")).tolist()
        self._spans = [slice(start, stop) for start, stop in pairwise(cuts)]
        self._parts: list[Any] = [bags[span] for span in self._spans]
        self._workers = workers

    def map[T](
        self, function: Callable[..., T], *arguments: Any, per_bag: np.ndarray | None = None
    ) -> list[T]:
        """``function(part, *arguments)`` for each part in order; then its share of `per_bag`."""
        calls = [
            (part, *arguments, *(() if per_bag is None else (per_bag[span],)))
            for part, span in zip(self._parts, self._spans, strict=True)
        ]
        return self._run(function, calls)

    def _run[T](self, function: Callable[..., T], calls: list[tuple[Any, ...]]) -> list[T]:
        with ThreadPoolExecutor(self._workers) as pool:
            return list(pool.map(lambda call: function(*call), calls))


class DaskShards(Shards):
    """Parts held by the workers of a ``distributed.Client``. A stored bag travels as its path.

    The parts are results of tasks, not scattered data, so the scheduler can rebuild those of a
    worker that dies.
    """

    def __init__(self, bags: Bags, client: Any) -> None:
        if not hasattr(client, "nthreads"):
            raise ValueError(f"client must be a distributed.Client; got {client!r}.")
        super().__init__(Bags(bags._items, ids=bags.ids), max(sum(client.nthreads().values()), 1))
        self._client = client
        self._parts = [client.submit(_Held, part, pure=False) for part in self._parts]

    def _run[T](self, function: Callable[..., T], calls: list[tuple[Any, ...]]) -> list[T]:
        futures = self._client.map(function, *zip(*calls, strict=True), pure=False)
        return self._client.gather(futures)


class _Held(Bags):
    """Bags that tell Dask their size. It would otherwise think them cheap to move at any step."""

    def __sizeof__(self) -> int:
        return sum(getattr(item, "nbytes", 0) for item in self._items) + self.sizes.nbytes
