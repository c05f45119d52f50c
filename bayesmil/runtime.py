"""Seeds, threads, progress bars and warnings."""

import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from joblib import cpu_count
from sklearn.utils import check_random_state
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

_lent = ContextVar("threads taken from BLAS", default=0)


def generator(random_state: Any) -> np.random.Generator:
    """A NumPy generator from any of scikit-learn's forms of `random_state`."""
    if isinstance(random_state, np.random.Generator):
        return random_state
    return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def allowed_threads() -> int:
    """As many as BLAS may use, so that OMP_NUM_THREADS and joblib's limits hold here too."""
    pools = _thread_pools().select(user_api="blas").info()
    return _lent.get() or max((pool["num_threads"] for pool in pools), default=cpu_count())


@contextmanager
def blas_threads(wanted: bool) -> Iterator[None]:
    """Hold BLAS to one thread, unless more are `wanted`: for large data that are not streamed.

    On small data waking more threads costs several times what it gains. Streaming uses those
    threads itself, and BLAS's own would spin beside them.
    """
    if wanted:
        yield
        return
    token = _lent.set(allowed_threads())
    try:
        with _thread_pools().limit(limits=1, user_api="blas"):
            yield
    finally:
        _lent.reset(token)


def progress_bar(shown: bool, what: str, total: int | None = None, unit: str = "step") -> tqdm:
    """A bar on standard error that appears only once the work has lasted a few seconds."""
    return tqdm(
        desc=what, total=total, unit=unit, delay=3, mininterval=1, leave=False, disable=not shown
    )


def quietly() -> AbstractContextManager[None]:
    """For work whose warnings the user gets from elsewhere."""
    return warnings.catch_warnings(action="ignore", category=UserWarning)


def warn(message: str | Warning) -> None:
    """Warn at the user's own line."""
    warnings.warn(message, skip_file_prefixes=(str(Path(__file__).parent),))
