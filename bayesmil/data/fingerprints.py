"""Recognise a bag by its values, whatever its id, without keeping those values."""

from hashlib import blake2b

import numpy as np
from scipy import sparse

from bayesmil.bags.container import Bags

_WHOLE, _HEAD = 200, 8
"""A larger bag is known by its first rows, so that a slide need not be read."""


@np.errstate(over="ignore")
def fingerprints(bags: Bags) -> np.ndarray:
    """A 48-bit hash of each bag's size and values, rounded to float32.

    A bag of up to 200 instances is hashed whole and in any order; a larger one by its first few.
    """
    hashes = np.empty(len(bags), dtype=np.int64)
    for i, size in enumerate(bags.sizes.tolist()):
        rows = bags._items[i][: size if size <= _WHOLE else _HEAD]
        if sparse.issparse(rows):
            rows.sum_duplicates()
            np.add.at(sums := np.zeros(rows.shape[1], np.uint64), rows.indices, _bits(rows.data))
        else:
            sums = _bits(rows).sum(axis=0, dtype=np.uint64)
        content = sums.astype("<u8").tobytes() + str(size).encode()
        hashes[i] = int.from_bytes(blake2b(content, digest_size=6).digest())
    return hashes


def _bits(values: np.ndarray) -> np.ndarray:
    return (values.astype(np.float32) + np.float32(0)).view(np.uint32)
