"""Share bags out among workers, which are threads or those of a Dask cluster."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numpy as np

from bayesmil.bags.container import Bags
from bayesmil.data.access import is_large, spans_of

_SHARES_PER_WORKER = 4
"""Several, so that a worker who finishes early finds more to do."""


class Workers:
    """Threads, and the bags in shares of about equal size.

    Threads suffice, because BLAS and NumPy's loops release the interpreter's lock.
    """

    def __init__(self, bags: Bags, count: int) -> None:
        """With a `count` of zero, all work is done in the calling thread."""
        # Large data are divided between blocks, so the number of workers does not touch a result.
        cuts = np.arange(len(bags) + 1)
        if is_large(bags, width=bags.n_features):
            cuts = np.array([0, *(span.stop for span in spans_of(bags))])
        ends = np.cumsum(bags.sizes)[cuts[1:] - 1]
        marks = np.linspace(0, ends[-1], max(count * _SHARES_PER_WORKER, 1) + 1)
        cuts = cuts[np.unique(np.searchsorted(ends, marks, side="right"))]
        self._spans = [slice(start, stop) for start, stop in pairwise(cuts.tolist())]
        self._shares: list[Any] = [bags[span] for span in self._spans]
        self._count = count

    def map[T](
        self, function: Callable[..., T], *arguments: Any, per_bag: np.ndarray | None = None
    ) -> list[T]:
        """``function(share, *arguments)`` for each share in order; then its part of `per_bag`."""
        calls = [
            (share, *arguments, *(() if per_bag is None else (per_bag[span],)))
            for share, span in zip(self._shares, self._spans, strict=True)
        ]
        return self._run(function, calls)

    def _run[T](self, function: Callable[..., T], calls: list[tuple[Any, ...]]) -> list[T]:
        if self._count <= 1:
            return [function(*call) for call in calls]
        with ThreadPoolExecutor(self._count) as pool:
            return list(pool.map(lambda call: function(*call), calls))


class DaskWorkers(Workers):
    """The workers of a ``distributed.Client``. A stored bag travels to them as its path.

    The shares are results of tasks, not scattered data, so the scheduler can rebuild those of a
    worker that dies.
    """

    def __init__(self, bags: Bags, client: Any) -> None:
        if not hasattr(client, "nthreads"):
            raise ValueError(f"client must be a distributed.Client; got {client!r}.")
        fields = {name: getattr(bags, name) for name in ("ids", "covariates", "boxes", "slides")}
        lean = Bags(bags._items, **fields, padded=False)
        lean._weights = bags._weights
        super().__init__(lean, max(sum(client.nthreads().values()), 1))
        self._client = client
        self._shares = [client.submit(_Held, share, pure=False) for share in self._shares]

    def _run[T](self, function: Callable[..., T], calls: list[tuple[Any, ...]]) -> list[T]:
        futures = self._client.map(function, *zip(*calls, strict=True), pure=False)
        return self._client.gather(futures)


class _Held(Bags):
    """Bags that tell Dask their size. It would otherwise think them cheap to move at any step."""

    def __sizeof__(self) -> int:
        return sum(getattr(item, "nbytes", 0) for item in self._items) + self.sizes.nbytes
