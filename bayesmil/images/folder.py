"""Find the images in a folder, and their labels in a table or in the names of subfolders."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import pandas as pd
from numpy.typing import NDArray

from bayesmil.bags import Bags
from bayesmil.bags.fields import take
from bayesmil.bags.patients import by_patient
from bayesmil.images.loading import SUFFIXES
from bayesmil.io.columns import Request, as_list
from bayesmil.io.covariates import covariates_in
from bayesmil.io.folders import by_subfolder, files_below
from bayesmil.io.grouping import aliases, clues_in, find_groups
from bayesmil.io.joining import as_paths
from bayesmil.io.label_table import NameIndex, join_labels
from bayesmil.io.labels import Positive, encode_labels
from bayesmil.io.table import Column, naming, option
from bayesmil.io.unusable import settle, some
from bayesmil.runtime import warn

__all__ = ["read_folder"]


@dataclass(frozen=True, eq=False)
class ImageFolder:
    """Image files, sorted by name, with what is known of each.

    Attributes
    ----------
    images : list of Path
        An image that is labelled under several tasks is listed once for each.
    ids : list of str
        Their paths within the folder.
    y : ndarray or None
        As from `read_bags`: 1 for positive images and 0 for the others.
    classes : ndarray or None
        The names of the negative and the positive class, if there are two.
    groups, tasks : list of str or None
        From the table of labels. Groups may also come from the names, as in `read_bags`.
    patients, covariates : list of str and DataFrame, or None
        From that table, if `bag` named a column of patients or `covariates` were asked for.
    columns : dict
        Which of the table's columns took each role.
    unused : list of str
        The table's other columns, and the files that are not images.
    doubt : str
        If the groups are only a guess: why, and how to settle it.
    """

    images: list[Path] = field(repr=False)
    ids: list[str] = field(repr=False)
    y: NDArray[Any] | None = field(default=None, repr=False)
    classes: NDArray[Any] | None = None
    groups: list[str] | None = field(default=None, repr=False)
    tasks: list[str] | None = field(default=None, repr=False)
    columns: dict[str, str] = field(default_factory=dict)
    unused: list[str] = field(default_factory=list, repr=False)
    patients: list[str] | None = field(default=None, repr=False)
    covariates: pd.DataFrame | None = field(default=None, repr=False)
    doubt: str = field(default="", repr=False)
    _aliases: list[list[str]] | None = field(default=None, repr=False)

    def label(self, bags: Any) -> tuple[Bags, NDArray[Any] | None]:
        """``(bags, y)`` from a bag for each image, as from `PatchExtractor.transform`.

        They get the ids, tasks, groups and covariates. Each patient's images form one bag.
        """
        known = {name: getattr(self, name) for name in ("ids", "tasks", "groups", "covariates")}
        named, first = by_patient(Bags(bags, **known, padded=False), self.patients)
        named._aliases = take(self._aliases, first)
        return named, None if self.y is None else self.y[first]


def read_folder(
    folder: str | os.PathLike[str],
    *,
    labels: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None = None,
    bag: Column | Sequence[Column] | None = None,
    label: Column | None = None,
    task: Column | None = None,
    group: Column | Literal[False] | None = None,
    covariates: Sequence[Column] = (),
    positive: Positive = None,
    event: Positive = None,
    missing: Any = None,
    skip_unusable: bool = False,
) -> ImageFolder:
    """List the JPEG, PNG and TIFF files in and below a folder, with their labels. None is opened.

    Parameters
    ----------
    folder
        Without `labels`, it has one subfolder per class.
    labels
        A CSV file with one row per image. Ids may leave out the suffix and the subfolders.
        Several tables are joined, and `bag` may name the patient, as for `read_bags`.
    bag, label, task, group
        The columns of `labels` with image ids, labels, tasks and patients, if it is ambiguous.
        `group` may also be ``"guess"`` or False, as for `read_bags`.
    covariates, positive, event, missing, skip_unusable
        As for `read_bags`.

    Raises
    ------
    ValueError
        Naming a label without an image, an image without a label, or an id that fits two images.
    """
    request = Request(bag=bag, label=label, task=task, group=group, skip_unusable=skip_unusable)
    request = replace(request, covariates=as_list(covariates), event=event, missing=missing)
    found = scan(Path(folder), as_paths(labels), request, positive=positive)
    if found.doubt:
        warn(f"{folder}: {found.doubt}")
    return found


def scan(
    folder: Path,
    tables: Sequence[Path],
    request: Request,
    *,
    positive: object = None,
    with_labels: bool = True,
) -> ImageFolder:
    """`read_folder`. Without `with_labels`, a table gives only tasks and groups."""
    files = files_below(folder, tables)
    ids = [name for name in files if name.lower().endswith(SUFFIXES)]
    others, table = sorted({*files} - {*ids}), " and ".join(map(str, tables))
    if not ids:
        raise ValueError(
            f"{folder} holds no JPEG, PNG or TIFF file" + f", only {some(others)}" * bool(others)
        )
    if tables:
        index = NameIndex(ids, "image", SUFFIXES)
        joined = join_labels(tables, index, request, positive=positive, with_labels=with_labels)
    else:
        classes = [name.partition("/")[0] for name in ids] if with_labels else None
        joined = by_subfolder(ids, classes, request, positive)
        if with_labels and (loose := [repr(name) for name in ids if "/" not in name]):
            raise ValueError(
                f"{folder}: there is no label for {some(loose)}; put each class in a subfolder, or "
                f"pass a table as {option('labels')}"
            )
    rows = joined.rows
    settle(
        table or folder, joined.faults, "image", skip=request.skip_unusable, any_left=not rows.empty
    )
    with naming(table or f"{folder}, with its subfolders as classes"):
        labels = encode_labels(rows["label"], positive) if "label" in rows else None
    ids = [ids[position] for position in rows["position"]]
    owners = rows.get("patient", ids)
    groups, doubt = find_groups(owners, clues_in(rows), request, whole="patient" in rows)
    return ImageFolder(
        [folder / name for name in ids],
        ids,
        y=None if labels is None else labels.y,
        classes=None if labels is None else labels.classes,
        groups=None if groups is None else groups.tolist(),
        tasks=rows["task"].tolist() if "task" in rows else None,
        columns=joined.columns,
        unused=joined.unused + others,
        patients=rows["patient"].tolist() if "patient" in rows else None,
        covariates=covariates_in(rows),
        doubt=doubt,
        _aliases=aliases(clues_in(rows)),
    )
