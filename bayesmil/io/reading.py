"""Read bags from a file: the format gives a table, the table a layout, the layout bags."""

import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesmil.bags import Bags
from bayesmil.io.columns import Request, assign_columns
from bayesmil.io.formats.detect import read_table
from bayesmil.io.headerless import is_label_like
from bayesmil.io.label_table import Joined, join_labels
from bayesmil.io.labels import Labels, encode_labels, unify_spellings
from bayesmil.io.second_file import attach, refuse_label_copy, split_request
from bayesmil.io.table import Column, Table

__all__ = ["read_bags"]


@dataclass(frozen=True)
class Reading:
    """Bags, and how they were found.

    `rows` has the file's row number for each instance, in the order of the bags. `columns` says in
    words which column took each role, and `unused` which took none. `unread` is the part of
    `unused` that is no column, such as a further array.
    """

    bags: Bags
    labels: Labels | None
    rows: NDArray[np.int64]
    columns: dict[str, str]
    unused: list[str]
    unread: list[str] = field(default_factory=list)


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
    labels: str | os.PathLike[str] | None = None,
    sheet: str | None = None,
    skip_unusable: bool = False,
) -> tuple[Bags, NDArray[Any] | None]:
    """Read bags and their labels from a data file, or open a folder of slides.

    The formats are delimited text (CSV, TSV, UCI, MILL), Excel, Parquet, ARFF, KEEL, C4.5,
    svmlight, MATLAB and ``.npz``; any may be gzipped. Nothing is unpickled or executed.

    Options are needed only where the file is ambiguous, and the error then names the one to pass.
    A column is given by its name, in any letter case, or by its index from 0.

    Parameters
    ----------
    path
        The file. Its format, separator, decimal mark and encoding are detected. Or a folder
        of CLAM's or Trident's ``.h5`` files, one per slide, whose features then stay on disk.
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
    labels
        A second table with a row for each bag, joined by bag id. `label` is then one of its
        columns, and `task`, `group` and `ignore` may name columns of either file.
    sheet
        The sheet to read from a workbook that has several.
    skip_unusable
        Go on without slides that have no tissue, features or label, or are damaged. A warning
        then lists them, in place of the error.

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
    second = None if labels is None else Path(labels)
    if Path(path).is_dir():
        from bayesmil.io.slides import read_slides

        found = read_slides(Path(path), second, request, sheet=sheet, skip_unusable=skip_unusable)
        return found.bags, None if found.labels is None else encode_labels(found.labels, positive).y
    if skip_unusable:
        raise ValueError(f"{path}: skip_unusable is for a folder of slides")
    reading = read_file(Path(path), request, positive=positive, labels=second, sheet=sheet)
    if reading.unread:
        warnings.warn(f"{path}: not used: {', '.join(reading.unread)}", stacklevel=2)
    return reading.bags, None if reading.labels is None else reading.labels.y


def read_file(
    path: Path,
    request: Request,
    *,
    positive: object = None,
    with_labels: bool = True,
    labels: Path | None = None,
    sheet: str | None = None,
) -> Reading:
    """`read_bags` with its account. Without `with_labels`, a label column is found but not read."""
    with _naming(path):
        table = read_table(path, request.names, sheet=sheet, n_features=request.n_features)
        if labels is None:
            if sheet is not None and table.sheet is None:
                raise ValueError(f"there is no sheet {sheet!r}, as this is not a workbook")
            return _gather(table, request, positive, with_labels)
        here, there = split_request(table, request)
        reading = _gather(table, here, None, with_labels=False)
    joined = join_labels(
        labels,
        pd.unique(reading.bags.ids).tolist(),
        there,
        positive=positive,
        with_labels=with_labels and request.label is not False,
        sheet=sheet if table.sheet is None else None,
    )
    with _naming(path):
        reading = _with_second_file(reading, joined, labels.name)
        if reading.labels is not None and request.features is None and request.n_features is None:
            refuse_label_copy(reading.bags, reading.labels.y)
    return reading


def _with_second_file(reading: Reading, joined: Joined, name: str) -> Reading:
    bags, sources, entries = attach(reading.bags, joined)
    rows = np.split(reading.rows, np.cumsum(reading.bags.sizes)[:-1])
    columns = dict(reading.columns)
    replaced = [columns.pop("label")] if "label" in columns else []
    for role, column in joined.columns.items():
        both = f"{columns[role]} and " if role in columns else ""
        columns[role] = f"{both}{column} of {name}"
    return replace(
        reading,
        bags=bags,
        labels=joined.labels and replace(joined.labels, y=joined.labels.y[entries]),
        rows=np.concatenate([rows[source] for source in sources]),
        columns=columns,
        unused=[*replaced, *reading.unused, *(f"{column} of {name}" for column in joined.unused)],
    )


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
            if table.instance_labels and values.nunique() == 2:
                values = _any_positive(values, codes, positive)
        differs = values.to_numpy() != values.to_numpy()[first_rows[codes]]
        if differs.any():
            row = differs.argmax()
            clash = values.iloc[[first_rows[codes[row]], row]]
            raise ValueError(
                f"bag {ids[codes[row]]!r} has conflicting {role}s in "
                f"{table.describe(layout.roles[role])}: "
                + " and ".join(f"{value!r} in {table.place(row)}" for row, value in clash.items())
            )
        return values.iloc[first_rows]

    labels = per_bag("label") if with_labels else None
    tasks, groups = per_bag("task"), per_bag("group")
    order = np.argsort(codes, kind="stable")
    names = [name for c in layout.features for name in table.feature_names(c)]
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
        unused=[table.describe(column) for column in layout.unused] + table.unread,
        unread=table.unread,
    )


def _any_positive(values: pd.Series, bags: NDArray[Any], positive: object) -> pd.Series:
    """Give all rows of a bag the positive label, if one of them has it."""
    if is_label_like(values, bags):
        return values
    is_positive = encode_labels(values, positive).y == 1
    return values.mask(np.isin(bags, bags[is_positive]), values[is_positive].iloc[0])
