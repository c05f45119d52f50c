"""Features that a sparse file knows by index. It shows only those of its first to its last value.

Their names, ``index 0``, ``index 1``, ..., let a model tell which ones another file has.
"""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from bayesmil.bags.matrices import Matrix, listing

type Names = Sequence[str] | np.ndarray | None


def index_names(indices: Iterable[int]) -> list[str]:
    return [f"index {index}" for index in indices]


def is_indexed(names: Names) -> bool:
    return names is not None and all(re.fullmatch(r"index \d+", name) for name in names)


def is_named(names: Names) -> bool:
    """Whether features have names of their own. Beside those, indices count as positions."""
    return names is not None and not is_indexed(names)


def align_indices(
    bags: Iterable[Matrix], own: np.ndarray, names: np.ndarray, who: str
) -> list[np.ndarray]:
    """Bags with the indexed features `names`, which are zero beyond the ends of their `own`."""
    have, want = ([int(name.split()[1]) for name in side] for side in (own, names))
    if gaps := [k for k in sorted({*want} - {*have}) if min(have) < k < max(have)]:
        raise ValueError(f"{who} is missing the features of index {listing(gaps)}.")
    shared, source, target = np.intersect1d(have, want, return_indices=True)
    extra = ~np.isin(have, shared)
    arrays = []
    for bag in bags:
        if (used := bag[:, extra].any(axis=0)).any():
            raise ValueError(
                f"{who} has values at index {listing(np.array(have)[extra][used])}, but the "
                f"features have the indices {min(want)} to {max(want)}. Count from the same "
                "index in every file, and write any zeros at both ends in one training row."
            )
        arrays.append(np.zeros((len(bag), len(want))))
        arrays[-1][:, target] = bag[:, source]
    return arrays
