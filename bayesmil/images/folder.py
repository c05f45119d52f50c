"""Find the images in a folder, and their labels in a table or in the names of subfolders."""

import os
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from bayesmil.images.loading import SUFFIXES
from bayesmil.io.columns import Request
from bayesmil.io.label_table import Joined, NameIndex, join_labels
from bayesmil.io.labels import Positive, encode_labels, unify_spellings, unlabelled
from bayesmil.io.table import Column, option
from bayesmil.io.unusable import Faults, settle, some

__all__ = ["read_folder"]

_CLUTTER = {"__macosx", "thumbs.db", "desktop.ini"}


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
        From the table of labels.
    columns : dict
        Which of the table's columns took each role.
    unused : list of str
        The table's other columns, and the files that are not images.
    """

    images: list[Path] = field(repr=False)
    ids: list[str] = field(repr=False)
    y: NDArray[Any] | None = field(default=None, repr=False)
    classes: NDArray[Any] | None = None
    groups: list[str] | None = field(default=None, repr=False)
    tasks: list[str] | None = field(default=None, repr=False)
    columns: dict[str, str] = field(default_factory=dict)
    unused: list[str] = field(default_factory=list, repr=False)


def read_folder(
    folder: str | os.PathLike[str],
    *,
    labels: str | os.PathLike[str] | None = None,
    bag: Column | None = None,
    label: Column | None = None,
    task: Column | None = None,
    group: Column | None = None,
    positive: Positive = None,
    skip_unusable: bool = False,
) -> ImageFolder:
    """List the JPEG, PNG and TIFF files in and below a folder, with their labels. None is opened.

    Parameters
    ----------
    folder
        Without `labels`, it has one subfolder per class.
    labels
        A CSV file with one row per image. Ids may leave out the suffix and the subfolders.
    bag, label, task, group
        The columns of `labels` with image ids, labels, tasks and patients, if it is ambiguous.
    positive, skip_unusable
        As for `read_bags`.

    Raises
    ------
    ValueError
        Naming a label without an image, an image without a label, or an id that fits two images.
    """
    request = Request(bag=bag, label=label, task=task, group=group, skip_unusable=skip_unusable)
    return scan(Path(folder), None if labels is None else Path(labels), request, positive=positive)


def scan(
    folder: Path,
    table: Path | None,
    request: Request,
    *,
    positive: object = None,
    with_labels: bool = True,
) -> ImageFolder:
    """`read_folder`. Without `with_labels`, a table gives only tasks and groups."""
    ids, others = _list_files(folder, table)
    if table is not None:
        index = NameIndex(ids, "image", SUFFIXES)
        joined = join_labels(table, index, request, positive=positive, with_labels=with_labels)
    elif request != Request(skip_unusable=request.skip_unusable):
        raise ValueError(f"columns were named, but no table was given; pass {option('labels')}")
    elif with_labels:
        joined = _by_subfolder(folder, ids, positive)
    else:
        return ImageFolder([folder / name for name in ids], ids, unused=others)
    rows = joined.rows
    settle(
        table or folder, joined.faults, "image", skip=request.skip_unusable, any_left=not rows.empty
    )
    try:
        labels = encode_labels(rows["label"], positive) if "label" in rows else None
    except ValueError as error:
        source = table or f"{folder}, with its subfolders as classes"
        raise ValueError(f"{source}: {error}") from None
    ids = [ids[position] for position in rows["position"]]
    return ImageFolder(
        [folder / name for name in ids],
        ids,
        y=None if labels is None else labels.y,
        classes=None if labels is None else labels.classes,
        groups=rows["group"].tolist() if "group" in rows else None,
        tasks=rows["task"].tolist() if "task" in rows else None,
        columns=joined.columns,
        unused=joined.unused + others,
    )


def _by_subfolder(folder: Path, ids: list[str], positive: object) -> Joined:
    if loose := [repr(name) for name in ids if "/" not in name]:
        raise ValueError(
            f"{folder}: there is no label for {some(loose)}; put each class in a subfolder, or "
            f"pass a table as {option('labels')}"
        )
    names = pd.Series([name.partition("/")[0] for name in ids])
    missing = unlabelled(names, positive)
    faults: Faults = defaultdict(list)
    for position in names.index[missing]:
        faults["no label"].append(ids[position])
    labels = unify_spellings(names[~missing])
    rows = pd.DataFrame({"position": labels.index, "label": labels})
    return Joined(rows, faults, {"label": "the subfolder"}, [])


def _list_files(folder: Path, table: Path | None) -> tuple[list[str], list[str]]:
    """The images and the other files. Hidden files, and those of file managers, are neither."""

    def fail(error: OSError) -> None:
        raise error

    def visible(names: list[str]) -> list[str]:
        return [name for name in names if name[0] != "." and name.lower() not in _CLUTTER]

    images: list[str] = []
    others: list[str] = []
    for parent, folders, files in folder.walk(on_error=fail, follow_symlinks=True):
        folders[:] = visible(folders)
        for path in (parent / name for name in visible(files)):
            if table is None or path.resolve() != table.resolve():
                kind = images if path.suffix.lower() in SUFFIXES else others
                kind.append(path.relative_to(folder).as_posix())
    if not images:
        found = f", only {some(sorted(others))}" if others else ""
        raise ValueError(f"{folder} holds no JPEG, PNG or TIFF file{found}")
    return sorted(images), sorted(others)
