"""Check the skeleton of a version 5 MAT-file, which SciPy's compiled reader takes on trust.

A wrong type code can crash that reader, and a wrong dimension can exhaust memory. The layout is
that of MathWorks' "MAT-File Format": tagged elements, of which matrices hold further elements.
"""

import math
import struct
import zlib
from collections.abc import Iterator

from bayesmil.io import limits

_MATRIX, _COMPRESSED = 14, 15
_PLAIN_TYPES = frozenset({1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18})
_CELL, _STRUCT, _OBJECT, _CHAR, _SPARSE, _FUNCTION, _OPAQUE = 1, 2, 3, 4, 5, 16, 17
_COMPLEX = 0x800
_DEEPEST = 30


def check_skeleton(content: bytes) -> None:
    order = "<" if content[126:128] == b"IM" else ">"
    size = 0
    for kind, body in _elements(memoryview(content)[128:], order):
        if kind != _COMPRESSED:
            _check(kind, body, order, 0)
            continue
        stream, unpacked = zlib.decompressobj(), bytearray()
        for start in range(0, len(body), 1 << 14):
            unpacked += stream.decompress(body[start : start + (1 << 14)])
            limits.check_unpacked(size + len(unpacked), len(content))
        size += len(unpacked)
        for inner in _elements(memoryview(unpacked), order):
            _check(*inner, order, 0)


def _elements(data: memoryview, order: str) -> Iterator[tuple[int, memoryview]]:
    at = 0
    while at < len(data):
        kind, length = struct.unpack_from(order + "II", data, at)
        if kind >> 16:  # A small element shares eight bytes with its tag.
            yield kind & 0xFFFF, data[at + 4 : at + 4 + min(kind >> 16, 4)]
            at += 8
            continue
        if at + 8 + length > len(data):
            raise ValueError("an array ends early")
        yield kind, data[at + 8 : at + 8 + length]
        at += 8 + length + (0 if kind == _COMPRESSED else -length % 8)


def _check(kind: int, body: memoryview, order: str, depth: int) -> None:
    if kind != _MATRIX or depth > _DEEPEST:
        raise ValueError("an array is not where one should be")
    parts = []
    for part in _elements(body, order):
        if part[0] == _MATRIX:
            _check(*part, order, depth + 1)
        elif part[0] not in _PLAIN_TYPES:
            raise ValueError("an array has an unknown type")
        parts.append(part)
    if not parts:
        return
    flags, _ = struct.unpack(order + "II", parts[0][1])
    if (category := flags & 0xFF) in (_FUNCTION, _OPAQUE):
        return
    shape = struct.unpack(f"{order}{len(parts[1][1]) // 4}i", parts[1][1])
    if len(shape) < 2 or min(shape) < 0:
        raise ValueError("an array has an impossible shape")
    if category == _SPARSE:
        limits.check_shape(max(shape), min(shape))
    elif math.prod(shape) > max(len(body), 1024):
        raise ValueError("an array is smaller than its shape")
    if category not in (_CELL, _STRUCT, _OBJECT):
        count = (6 if category == _SPARSE else 4) + bool(flags & _COMPLEX and category != _CHAR)
        if len(parts) != count or any(kind == _MATRIX for kind, _ in parts):
            raise ValueError("an array has the wrong parts")
