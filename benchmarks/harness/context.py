"""Run units of work: cached on disk, on one BLAS thread, in parallel if asked."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from joblib import Memory, Parallel, delayed, parallel_config
from threadpoolctl import threadpool_limits
from tqdm import tqdm

ROOT = Path(__file__).resolve().parents[2]


def cache_for(root: Path) -> Path:
    """A folder for this state of the package, the benchmarks and the pinned versions."""
    digest = hashlib.sha256()
    for pattern in (
        "bayesmil/**/*.py",
        "benchmarks/[!.]*/*.py",
        "benchmarks/*.py",
        "constraints.txt",
    ):
        for path in sorted(root.glob(pattern)):
            digest.update(path.relative_to(root).as_posix().encode() + path.read_bytes())
    return root / "benchmarks" / ".cache" / digest.hexdigest()[:12]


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
    cache: Path = field(default_factory=lambda: cache_for(ROOT))

    def map[T](
        self, function: Callable[..., T], calls: Iterable[tuple[Any, ...]], *, label: str
    ) -> list[T]:
        """Return ``[function(*arguments) for arguments in calls]``, showing progress.

        Each result is stored as soon as it is ready, so an interrupted run resumes. It is reused
        while the arguments and all code stay the same.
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
