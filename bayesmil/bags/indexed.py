"""Features that a sparse file knows by index. It shows only those of its first to its last value.

Their names, ``index 0``, ``index 1``, ..., let a model tell which ones another file has.
"""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from bayesmil.bags.container import Bags
from bayesmil.bags.matrices import listing

type Names = Sequence[str] | np.ndarray | None


def index_names(indices: Iterable[int]) -> list[str]:
    return [f"index {index}" for index in indices]


def is_indexed(names: Names) -> bool:
    return names is not None and all(re.fullmatch(r"index \d+", name) for name in names)


def is_named(names: Names) -> bool:
    """Whether features have names of their own. Beside those, indices count as positions."""
    return names is not None and not is_indexed(names)


def align_indices(bags: Bags, names: np.ndarray, who: str) -> Bags:
    """Bags with the indexed features `names`, which are zero beyond the ends of their own."""
    assert bags.feature_names is not None
    have, want = ([int(name.split()[1]) for name in side] for side in (bags.feature_names, names))
    if gaps := [k for k in sorted({*want} - {*have}) if min(have) < k < max(have)]:
        raise ValueError(f"{who} is missing the features of index {listing(gaps)}.")
    shared, source, target = np.intersect1d(have, want, return_indices=True)
    extra = ~np.isin(have, shared)
    arrays = [np.zeros((size, len(want))) for size in bags.sizes]
    for array, bag in zip(arrays, bags, strict=True):
        if (used := bag[:, extra].any(axis=0)).any():
            raise ValueError(
                f"{who} has values at index {listing(np.array(have)[extra][used])}, but the "
                f"features have the indices {min(want)} to {max(want)}. Count from the same "
                "index in every file, and write any zeros at both ends in one training row."
            )
        array[:, target] = bag[:, source]
    return Bags(
        arrays,
        ids=bags.ids,
        tasks=bags.tasks,
        groups=bags.groups,
        boxes=bags.boxes,
        feature_names=names,
    )
