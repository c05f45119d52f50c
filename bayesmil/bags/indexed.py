"""Features that a sparse file knows by index. It shows only those of its first to its last value.

Their names, ``index 0``, ``index 1``, ..., let a model tell which ones another file has.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import sparse

from bayesmil.bags.matrices import Matrix, listing, stays_sparse

type Names = Sequence[str] | np.ndarray | None


def index_names(indices: Iterable[int]) -> list[str]:
    return [f"index {index}" for index in indices]


def is_indexed(names: Names) -> bool:
    return names is not None and all(re.fullmatch(r"index \d+", name) for name in names)


def is_named(names: Names) -> bool:
    """Whether features have names of their own. Beside those, indices count as positions."""
    return names is not None and not is_indexed(names)


def align_indices(
    bags: Sequence[Matrix], own: np.ndarray, names: np.ndarray, who: str
) -> list[Matrix]:
    """Bags with the indexed features `names`, which are zero beyond the ends of their `own`."""
    have, want = (np.array([int(name.split()[1]) for name in side]) for side in (own, names))
    absent = np.setdiff1d(want, have)
    if len(gaps := absent[(have.min() < absent) & (absent < have.max())]):
        raise ValueError(f"{who} is missing the features of index {listing(gaps)}.")
    rows = sparse.vstack([sparse.csr_array(bag) for bag in bags], format="csr", dtype=float)
    rows.eliminate_zeros()
    target = pd.Index(want).get_indexer(have)[rows.indices]
    if len(extra := np.unique(have[rows.indices[target < 0]])):
        raise ValueError(
            f"{who} has values at index {listing(extra)}, but the "
            f"features have the indices {want.min()} to {want.max()}. Count from the same "
            "index in every file, and write any zeros at both ends in one training row."
        )
    rows = sparse.csr_array((rows.data, target, rows.indptr), (rows.shape[0], len(want)))
    rows = rows if stays_sparse(rows.shape[0], len(want), rows.nnz) else rows.toarray()
    return [rows[a:b] for a, b in pairwise(np.cumsum([0, *(bag.shape[0] for bag in bags)]))]
