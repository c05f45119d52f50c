"""MATLAB files in the three layouts in which multiple-instance data are published."""

import io
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from bayesmil.bags.matrices import Matrix
from bayesmil.data.access import dense
from bayesmil.io import limits
from bayesmil.io.formats.arrays import as_text, check_matrix, matrix_table
from bayesmil.io.formats.matlab_check import check_skeleton
from bayesmil.io.table import Table

_MARKS = (b"\x00\x01IM", b"\x01\x00MI")


def is_matlab(content: bytes, path: Path) -> bool:
    """Version 4 has no mark: it begins with a small number, where later ones have text."""
    named = path.name.lower().endswith((".mat", ".mat.gz"))
    return content[124:128] in _MARKS or (named and 0 in content[:4])


def read_matlab(content: bytes) -> Table:
    from scipy.io import loadmat

    with limits.parsing("MATLAB file"), warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)  # such as two variables of one name
        if 0 not in content[:4]:
            check_skeleton(content)
        loaded = loadmat(io.BytesIO(content), spmatrix=False)
    variables = {name: value for name, value in loaded.items() if not name.startswith("__")}
    if len(variables) == 1 and "features" in _fields(only := next(iter(variables.values()))):
        variables = _fields(only)
    lower = {name.lower(): name for name in variables}
    sets = [name for name, value in variables.items() if _is_prtools(value) or _is_cell(value)]
    if "features" in lower and "bag_ids" in lower:
        used = [lower[name] for name in ("features", "bag_ids", "labels") if name in lower]
        table = _andrews(*(variables[name] for name in used))
    elif len(used := sets) == 1:
        value = variables[sets[0]]
        table = _cell(value, sets[0]) if _is_cell(value) else _prtools(_fields(value))
    elif sets:
        raise ValueError(f"the variables {', '.join(sets)} each hold bags; save one to a file")
    else:
        raise ValueError(
            "expected the variables features, labels and bag_ids, a cell array of {bag, label}, "
            f"or a PRTools data set, but found {', '.join(list(variables)[:10]) or 'nothing'}"
        )
    others = [name for name in variables if name not in used]
    table.unread += [f"variable {name!r}" for name in others if not _is_text(variables[name])]
    return table


def _andrews(features: Any, bag_ids: Any, labels: Any = None) -> Table:
    """A matrix, with a bag for each instance and a label for each instance or bag."""
    matrix, bags = _matrix(features), _vector(bag_ids)
    if matrix.ndim == 2 and matrix.shape[0] != len(bags) == matrix.shape[1]:
        matrix = matrix.T
    check_matrix(matrix, "features")
    roles = {"bag": ("variable 'bag_ids'", bags)}
    if labels is not None:
        y = _vector(labels)
        distinct, codes = np.unique(bags, return_inverse=True)
        if len(bags) != len(y) == len(distinct):
            if not np.array_equal(distinct, pd.unique(bags)):
                raise ValueError("labels has one value per bag, so bag_ids must be in order")
            y = y[codes]
        roles["label"] = "variable 'labels'", y
    table = matrix_table(matrix, roles)
    table.instance_labels = True
    return table


def _cell(cell: NDArray[Any], name: str) -> Table:
    """Rows of {bag, label}. Each bag's last column often holds labels too."""

    def like_a_bag(item: Any) -> tuple[bool, bool]:
        values = _matrix(item)
        varies = (
            values.shape[1] > 1 if sparse.issparse(values) else len({*map(str, values.flat)}) > 1
        )
        return varies, values.shape[-1] == _matrix(cell[0, 0]).shape[-1]

    if cell.shape[1] != 2 or (len(cell) == 2 and like_a_bag(cell[0, 1]) > like_a_bag(cell[1, 0])):
        cell = cell.T
    bags, labels, rows, values = [], [], 0, 0
    for number, (bag, label) in enumerate(cell, 1):
        bags.append(_matrix(bag))
        check_matrix(bags[-1], f"bag {number}")
        if (width := bags[-1].shape[1]) != bags[0].shape[1]:
            raise ValueError(f"bag {number} has {width} columns, but bag 1 has {bags[0].shape[1]}")
        limits.check_shape(
            rows := rows + bags[-1].shape[0], width, values := values + bags[-1].size
        )
        if len(distinct := np.unique(_vector(label))) != 1:
            raise ValueError(f"bag {number} has {len(distinct)} labels, but needs one")
        labels.append(distinct[0])
    codes = np.repeat(np.arange(len(bags)), [bag.shape[0] for bag in bags])
    y, thin = np.array(labels), any(map(sparse.issparse, bags))
    matrix = sparse.vstack([*map(sparse.csr_array, bags)]) if thin else np.concatenate(bags)
    roles = {
        "bag": (f"the rows of {name!r}", codes + 1),
        "label": (f"the second column of {name!r}", y[codes]),
    }
    table = matrix_table(matrix, roles)
    if _holds_labels(dense(matrix[:, [-1]]).ravel(), codes, y):
        table.skipped.add(width - 1)
        table.titles[width - 1] = f"column {width}, which repeats the label"
    return table


def _holds_labels(values: NDArray[Any], codes: NDArray[Any], y: NDArray[Any]) -> bool:
    """Whether the largest value in each bag is its label, or that label in another coding."""
    largest = pd.Series(values.astype(np.float64)).groupby(codes).max().to_numpy()
    if y.dtype.kind in "biuf" and (largest == y).all() and np.isin(values, [*y, 0, -1]).all():
        return True
    coded = np.isin(values, (-1, 0, 1, 2)).all() and len(np.unique(values)) <= 2
    return bool(coded and np.array_equal(pd.factorize(largest)[0], pd.factorize(y)[0]))


def _prtools(fields: dict[str, Any]) -> Table:
    """A PRTools data set: `nlab` counts from 1 into `lablist`, and `ident.milbag` has the bags."""
    matrix = _matrix(fields["data"])
    check_matrix(matrix, "data")
    if (bags := _fields(fields.get("ident")).get("milbag")) is None:
        raise ValueError("the PRTools data set has no bags: it lacks ident.milbag")
    roles = {"bag": ("ident.milbag", _vector(bags))}
    classes, nlab = _dense(fields["lablist"]), _dense(fields["nlab"])
    if classes.dtype == object and classes.ndim == 2 and min(classes.shape) > 1:
        # Several labellings: one in each row, and then a row that says which is current.
        current = [*as_text(_vector(classes[-1, 1])), ""][0]
        k = int(current) - 1 if current.isdecimal() else -1
        if nlab.ndim != 2 or not 0 <= k < min(len(classes) - 1, nlab.shape[1]):
            raise ValueError("lablist does not say which labels are current")
        classes, nlab = classes[k, 0], nlab[:, k]
    classes, nlab = _vector(classes), _vector(nlab)
    if nlab.dtype.kind not in "iuf" or not np.isin(nlab, range(len(classes) + 1)).all():
        raise ValueError(f"nlab must count from 1 into the {len(classes)} classes of lablist")
    if nlab.any():
        roles["label"] = "nlab", np.array(["", *as_text(classes)])[nlab.astype(np.int64)]
    featlab = fields.get("featlab")
    names = _vector(featlab).tolist() if _is_text(featlab) else []
    named = len(set(names)) == len(names) == matrix.shape[1]
    table = matrix_table(matrix, roles, names if named else None)
    table.instance_labels = True
    return table


def _is_prtools(value: Any) -> bool:
    return {"data", "nlab", "lablist"} <= _fields(value).keys()


def _is_cell(value: Any) -> bool:
    cell = isinstance(value, np.ndarray) and value.dtype == object and value.size > 0
    return cell and value.ndim == 2 and 2 in value.shape and not _is_text(value[0, 0])


def _is_text(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind == "U"


def _fields(value: Any) -> dict[str, Any]:
    """The fields of a single struct or object; nothing for any other value."""
    if not isinstance(value, np.ndarray) or value.size != 1:
        return {}
    return {name: value[name].flat[0] for name in value.dtype.names or ()}


def _matrix(value: Any) -> Matrix:
    """An array, or a sound sparse matrix. Rows cost a file nothing, so values must back them."""
    if not sparse.issparse(value):
        return np.atleast_1d(value)
    with limits.parsing("MATLAB file"):
        backed = max(value.shape) <= max(limits.MAX_COLUMNS, limits.MAX_RATIO * value.nnz)
        limits.check_shape(max(value.shape), min(value.shape), value.nnz if backed else None)
        (value := value.tocsc()).check_format(full_check=True)
        if (np.diff(value.indptr) < 0).any():
            raise ValueError("a sparse matrix is out of order")
        return value.tocsr()  # Columns take no room, which matters for many small bags.


def _dense(value: Any) -> NDArray[Any]:
    if sparse.issparse(matrix := _matrix(value)):
        limits.check_shape(max(matrix.shape), min(matrix.shape))
    return dense(matrix)


def _vector(value: Any) -> NDArray[Any]:
    """Numbers, the rows of a padded character matrix, or a cell array of either."""
    values = _dense(value).ravel()
    if values.dtype == object and all(_dense(item).size == 1 for item in values):
        values = np.array([_dense(item).flat[0] for item in values])
    if values.dtype.kind not in "biufU":
        raise ValueError("bag ids and labels must be numbers or text")
    return np.strings.strip(values) if _is_text(values) else values
