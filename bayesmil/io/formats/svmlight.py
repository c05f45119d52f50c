"""Multiple-instance svmlight: ``instance:bag:label index:value ...``, or ``label qid:bag ...``."""

import re
from array import array

import numpy as np
from scipy import sparse

from bayesmil.io.formats.arrays import matrix_table
from bayesmil.io.limits import check_shape
from bayesmil.io.table import Table

_TRIPLE = r"[^\s:,;]++:[^\s:,;]++:[^\s:,;]++"
_START = re.compile(
    r"(?:\s++|#[^\n]*+)*+"
    rf"(?:(?:{_TRIPLE}|[-+.\d]++)[ \t]++(?:qid|\d++):[^\s:,;]++(?![:,;])|{_TRIPLE} *+\n)"
)
_HEADS = (
    re.compile(r"[^\s:]++:(?P<bag>[^\s:]++):(?P<label>[^\s:]++)(?!\S)"),
    re.compile(r"(?P<label>[^\s:]++)\s++qid:(?P<bag>\S++)"),
)


def is_svmlight(text: str) -> bool:
    start = _START.match(text)
    # A title such as `2024 12:30` looks the same, but the line after it does not.
    following = text[text.find("\n", start.end() - 1) + 1 :] if start else ""
    return start is not None and (not following.strip() or _START.match(following) is not None)


def read_svmlight(text: str, n_features: int | None = None) -> Table:
    """Indices count from 1, unless a 0 occurs. A model's `n_features` may add columns of zeros."""
    heads, rows, ends, indices, values = [], [], [0], array("i"), array("d")
    for number, written in enumerate(text.split("\n"), 1):
        if not (line := written.partition("#")[0].strip()):
            continue
        if not (head := _HEADS[0].match(line) or _HEADS[1].match(line)):
            raise ValueError(
                f"row {number} does not begin with instance:bag:label, or a label and qid:bag"
            )
        pairs = _pairs(line[head.end() :], number)
        heads.append((head["bag"], head["label"]))
        rows.append(number)
        indices.extend(pairs)
        values.extend(pairs.values())
        ends.append(len(values))
    if not values:
        raise ValueError("there are no feature values")
    first = int(0 not in indices)
    width = max(max(indices) + 1 - first, n_features or 0)
    check_shape(len(rows), width, len(values))
    matrix = sparse.csr_array((values, np.subtract(indices, first), ends), (len(rows), width))
    bags, labels = np.array(heads, dtype=object).T
    roles = {"bag": ("each row's bag field", bags), "label": ("each row's label field", labels)}
    table = matrix_table(matrix, roles, rows=rows)
    table.instance_labels, table.first_index = True, first
    return table


def _pairs(text: str, number: int) -> dict[int, float]:
    found: dict[int, float] = {}
    for pair in text.split():
        written, _, value = pair.partition(":")
        try:
            index, found_value = int(written), float(value)
        except ValueError:
            index = -1
        if index < 0 or index in found:
            raise ValueError(f"row {number} holds {pair[:40]!r}, which is not a new index:value")
        found[index] = found_value
    check_shape(1, max(found, default=0))
    return found
