"""Read bags from a file: the format gives a table, the table a layout, the layout bags."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesmil.bags import Bags
from bayesmil.io.columns import Request, assign_columns
from bayesmil.io.delimited import read_delimited
from bayesmil.io.labels import Labels, encode_labels, unify_spellings
from bayesmil.io.table import Column, Table

__all__ = ["read_bags"]


@dataclass(frozen=True)
class Reading:
    """Bags, and how they were found.

    `rows` has the file's row number for each instance, in the order of the bags. `columns` says in
    words which column took each role, and `unused` which took none.
    """

    bags: Bags
    labels: Labels | None
    rows: NDArray[np.int64]
    columns: dict[str, str]
    unused: list[str]


def read_bags(
    path: str | os.PathLike[str],
    *,
    bag: Column | None = None,
    label: Column | Literal[False] | None = None,
    task: Column | None = None,
    group: Column | None = None,
    features: Column | Iterable[Column] | None = None,
    ignore: Column | Iterable[Column] | None = None,
    positive: str | float | None = None,
) -> tuple[Bags, NDArray[Any] | None]:
    """Read a CSV file that has one row per instance, with or without a header.

    Options are needed only where the file is ambiguous, and the error then names the one to pass.
    A column is given by its name, in any letter case, or by its index from 0.

    Parameters
    ----------
    path
        The file. Its separator, decimal mark and encoding are detected.
    bag
        The column of bag ids, which stay text. The rows of a bag need not be together.
    label
        The column of bag labels, or False to say that the file has none.
    task, group
        The columns of each bag's task and group (patient).
    features
        The feature columns. By default, all that have no other role and are not instance ids.
    ignore
        Columns to leave out.
    positive
        The label of the class that a single instance can cause. By default the larger of two
        numbers, or the class that the names imply, such as ``cancer`` beside ``normal``.

    Returns
    -------
    bags : Bags
        In order of first appearance.
    y : ndarray of shape (n_bags,) or None
        1 for positive bags and 0 for the others; None if the file has no labels. More than two
        classes are returned as written, unless `positive` picks one.

    Raises
    ------
    ValueError
        If the file is ambiguous or has a bad cell. The message names the file, row and column.
    """
    request = Request(
        bag=bag,
        label=label,
        task=task,
        group=group,
        features=None if features is None else _as_list(features),
        ignore=[] if ignore is None else _as_list(ignore),
    )
    reading = read_file(Path(path), request, positive=positive)
    return reading.bags, None if reading.labels is None else reading.labels.y


def read_file(
    path: Path, request: Request, *, positive: object = None, with_labels: bool = True
) -> Reading:
    """`read_bags` with its account. Without `with_labels`, a label column is found but not read."""
    with _naming(path):
        table = read_delimited(path.read_bytes(), request.names)
        return _gather(table, request, positive, with_labels)


def _as_list(columns: Column | Iterable[Column]) -> list[Column]:
    return [columns] if isinstance(columns, str | int) else list(columns)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _gather(table: Table, request: Request, positive: object, with_labels: bool) -> Reading:
    layout = assign_columns(table, request)
    # The same id under two tasks makes two bags.
    keys = [table.filled_text(layout.roles[r]) for r in ("bag", "task") if r in layout.roles]
    codes = pd.factorize(pd.MultiIndex.from_arrays(keys))[0]
    first_rows = np.unique(codes, return_index=True)[1]
    ids = keys[0].to_numpy()[first_rows]
    matrix = table.matrix(layout.features)

    def per_bag(role: str) -> pd.Series | None:
        if role not in layout.roles:
            return None
        values = table.filled_text(layout.roles[role])
        if role == "label":
            values = unify_spellings(values)
        differs = values.to_numpy() != values.to_numpy()[first_rows[codes]]
        if differs.any():
            row = differs.argmax()
            clash = values.iloc[[first_rows[codes[row]], row]]
            raise ValueError(
                f"bag {ids[codes[row]]!r} has conflicting {role}s in "
                f"{table.describe(layout.roles[role])}: "
                + " and ".join(f"{value!r} in row {number}" for number, value in clash.items())
            )
        return values.iloc[first_rows]

    labels = per_bag("label") if with_labels else None
    tasks, groups = per_bag("task"), per_bag("group")
    order = np.argsort(codes, kind="stable")
    names = [table.name(c) or f"column {c + 1}" for c in layout.features]
    bags = Bags(
        np.split(matrix[order], np.cumsum(np.bincount(codes))[:-1]),
        ids=ids.tolist(),
        tasks=None if tasks is None else tasks.tolist(),
        groups=None if groups is None else groups.tolist(),
        feature_names=None if table.names is None else names,
    )
    return Reading(
        bags,
        None if labels is None else encode_labels(labels, positive),
        rows=table.cells.index.to_numpy()[order],
        columns={role: table.describe(column) for role, column in layout.roles.items()},
        unused=[table.describe(column) for column in layout.unused],
    )
