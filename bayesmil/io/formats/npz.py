"""NumPy's ``.npz``, with the instances in `X` and the number in each bag in `sizes`."""

import io
import math
import zipfile
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from bayesmil.bags.vocabulary import PATIENT
from bayesmil.bags.words import normalise
from bayesmil.io import limits
from bayesmil.io.formats.arrays import as_text, check_matrix, matrix_table
from bayesmil.io.table import Table

_PER_BAG = {"bag": "ids", "label": "y", "task": "tasks", "group": "groups"}
_KNOWN = ("X", "sizes", "feature_names", *_PER_BAG.values())


def read_npz(content: bytes, expected: Collection[str]) -> Table:
    """A `y` with several columns gives each bag once for each task, all in one group.

    Further arrays with a value for each bag are columns, if they are `expected` or name patients.
    """
    arrays, others = _load(content, PATIENT | {*map(normalise, expected)})
    further = {name: arrays.pop(name) for name in [*arrays] if name not in _KNOWN}
    if "X" not in arrays or "sizes" not in arrays:
        found = ", ".join([*arrays, *others][:10])
        raise ValueError(f"the arrays X and sizes are needed, but the file has {found}")
    matrix, sizes = arrays["X"], arrays["sizes"]
    check_matrix(matrix, "X")
    if sizes.ndim != 1 or sizes.dtype.kind not in "iuf" or (sizes != sizes.round()).any():
        raise ValueError("sizes must hold one whole number for each bag")
    if (sizes < 1).any() or sizes.sum(dtype=float) != len(matrix):
        raise ValueError(f"sizes must be positive, and add up to the {len(matrix)} rows of X")
    n_bags = len(sizes)
    bag_of_row = np.repeat(np.arange(n_bags), sizes.astype(np.int64))
    titles = {name: f"array {name!r}" for name in arrays}
    titles.setdefault("ids", "array 'sizes'")
    arrays.setdefault("ids", np.arange(n_bags))

    y, n_tasks = arrays.get("y"), 1
    if y is not None and y.ndim == 2 and len(y) == n_bags and y.size:
        n_tasks = y.shape[1]
        arrays["y"] = y.T.ravel()
    if n_tasks > 1:
        limits.check_shape(len(matrix) * n_tasks, matrix.shape[1])
        tasks = arrays.get("tasks", np.arange(n_tasks))
        if tasks.shape != (n_tasks,):
            raise ValueError(f"y has {n_tasks} columns, but tasks has shape {tasks.shape}")
        arrays["tasks"] = np.repeat(tasks, n_bags)
        arrays["groups"] = np.tile(arrays.get("groups", arrays["ids"]), n_tasks)
        arrays["ids"] = np.tile(arrays["ids"], n_tasks)
        titles = {"tasks": "the columns of 'y'", "groups": "the bag, under all tasks"} | titles
        matrix = np.tile(matrix, (n_tasks, 1))
        bag_of_row = np.concatenate([bag_of_row + k * n_bags for k in range(n_tasks)])

    given = {role: name for role, name in _PER_BAG.items() if name in arrays}
    for name in given.values():
        if arrays[name].shape != (n_bags * n_tasks,):
            raise ValueError(f"{name} must hold one value for each of the {n_bags} bags")
    keys = [as_text(arrays[name]) for name in ("ids", "tasks") if name in arrays]
    if len(set(zip(*keys, strict=True))) < n_bags * n_tasks:
        raise ValueError("two bags have the same id under the same task")
    names = arrays.get("feature_names")
    if names is not None and names.shape != matrix.shape[1:]:
        raise ValueError(f"X has {matrix.shape[1]} columns, but {names.size} feature_names")
    roles = {role: (titles[name], arrays[name][bag_of_row]) for role, name in given.items()}
    table = matrix_table(matrix, roles, None if names is None else as_text(names).tolist())
    for name, values in further.items():
        if values.shape not in ((n_bags,), (len(arrays["X"]),)):
            raise ValueError(f"{name} must hold one value for each of the {n_bags} bags")
        column, each = table.width, sizes.astype(np.int64) if len(values) == n_bags else 1
        table.cells[column] = np.tile(as_text(values).repeat(each), n_tasks)
        table.further[column], table.titles[column] = name, f"array {name!r}"
    table.unread += [f"array {name!r}" for name in others]
    return table


def _load(content: bytes, wanted: frozenset[str]) -> tuple[dict[str, NDArray[Any]], list[str]]:
    """The arrays that have a meaning, and the names of the rest, which are never opened."""
    arrays, others = {}, []
    known = {name.lower(): name for name in _KNOWN}
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        for entry in archive.infolist():
            written = entry.filename.removesuffix(".npy")
            name = known.get(written.lower(), written if normalise(written) in wanted else None)
            if name is None or name in arrays:
                others.append(written)
                continue
            with limits.parsing(".npz file"):
                stream = io.BytesIO(archive.read(entry))
                old = npy.read_magic(stream) == (1, 0)
                header = npy.read_array_header_1_0 if old else npy.read_array_header_2_0
                shape, _, dtype = header(stream)
            if dtype.kind not in "biufSU":
                raise ValueError(
                    f"array {written!r} has type {dtype}, but only numbers and text are read "
                    "(Python objects are never unpickled)"
                )
            if math.prod(shape) * max(dtype.itemsize, 1) > entry.file_size:
                raise ValueError(f"array {written!r} is truncated or damaged")
            with limits.parsing(".npz file"):
                stream.seek(0)
                arrays[name] = npy.read_array(stream, allow_pickle=False)
    return arrays, others
