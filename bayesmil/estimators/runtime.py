"""Seeds, threads and progress bars for a fit."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import numpy as np
from sklearn.utils import check_random_state
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from bayesmil.bags import Bags

_WORTH_THREADS = 20_000_000


def generator(random_state: Any) -> np.random.Generator:
    """A NumPy generator from any of scikit-learn's forms of `random_state`."""
    if isinstance(random_state, np.random.Generator):
        return random_state
    return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def suitable_threads(bags: Bags) -> AbstractContextManager[Any]:
    """One BLAS thread for small data, where waking more costs several times what it gains."""
    if bags.sizes.sum() * bags.n_features >= _WORTH_THREADS:
        return nullcontext()
    return _thread_pools().limit(limits=1, user_api="blas")


def progress_bar(shown: bool, what: str, total: int | None = None, unit: str = "step") -> tqdm:
    """A bar on standard error that appears only once the work has lasted a few seconds."""
    return tqdm(
        desc=what, total=total, unit=unit, delay=3, mininterval=1, leave=False, disable=not shown
    )
