"""Run units of work: cached on disk, on one BLAS thread, in parallel if asked."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from joblib import Memory, Parallel, delayed, parallel_config
from threadpoolctl import threadpool_limits
from tqdm import tqdm

CACHE = Path(__file__).resolve().parents[1] / ".cache"


@dataclass(frozen=True)
class Context:
    """How a benchmark is to run.

    Attributes
    ----------
    quick : bool
        Do only enough to show that the benchmark works. The cache is neither read nor written.
    fresh : bool
        Compute everything again and replace what was cached.
    jobs : int
        The number of worker processes.
    cache : Path
    """

    quick: bool = False
    fresh: bool = False
    jobs: int = 1
    cache: Path = CACHE

    def map[T](
        self, function: Callable[..., T], calls: Iterable[tuple[Any, ...]], *, label: str
    ) -> list[T]:
        """Return ``[function(*arguments) for arguments in calls]``, showing progress.

        Each result is stored as soon as it is ready, so an interrupted run resumes. It is reused
        while the arguments and the source of `function` itself stay the same. A change to the
        code that `function` calls is not noticed: that needs ``--fresh``.
        """
        calls = list(calls)
        cached = Memory(None if self.quick else self.cache, verbose=0).cache(function)
        if not self.fresh and (reused := sum(cached.check_call_in_cache(*call) for call in calls)):
            label = f"{label} ({reused} cached; --fresh recomputes)"
        with parallel_config(backend="loky", inner_max_num_threads=1):
            results = Parallel(n_jobs=self.jobs, return_as="generator")(
                delayed(_on_one_thread)(cached, call, self.fresh) for call in calls
            )
            return list(tqdm(results, desc=label, total=len(calls)))


def _on_one_thread(cached: Any, arguments: tuple[Any, ...], fresh: bool) -> Any:
    with threadpool_limits(1):
        return cached.call(*arguments)[0] if fresh else cached(*arguments)
