"""Recognise a bag by its values, whatever its id, without keeping those values."""

from hashlib import blake2b

import numpy as np

from bayesmil.bags.container import Bags
from bayesmil.data.access import dense

_WHOLE, _HEAD = 200, 8


@np.errstate(over="ignore")
def fingerprints(bags: Bags) -> np.ndarray:
    """A 48-bit hash of each bag's size and values, rounded to float32.

    A bag of up to 200 instances is hashed whole and in any order; a larger one by its first few.
    """
    hashes = np.empty(len(bags), dtype=np.int64)
    for i, size in enumerate(bags.sizes.tolist()):
        rows = dense(bags._items[i][: size if size <= _WHOLE else _HEAD])
        bits = (rows.astype(np.float32) + np.float32(0)).view(np.uint32)
        content = bits.sum(axis=0, dtype=np.uint64).astype("<u8").tobytes() + str(size).encode()
        hashes[i] = int.from_bytes(blake2b(content, digest_size=6).digest())
    return hashes
