"""Open a folder of per-slide HDF5 files, as CLAM and Trident write them, without their features."""

import warnings
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from bayesmil.bags import Bags
from bayesmil.io.columns import Request
from bayesmil.io.formats.detect import read_table
from bayesmil.io.label_table import FILE_COLUMNS, NameIndex, assign_roles, some, without_repeats
from bayesmil.io.labels import unify_spellings
from bayesmil.io.slide_file import Slide, Unusable, open_slide
from bayesmil.io.table import option
from bayesmil.runtime import progress_bar

__all__: list[str] = []

_SUFFIXES = (".h5", ".hdf5")
_SCANS = (".svs", ".ndpi", ".mrxs", ".scn", ".tif", ".tiff", ".bif", ".czi", ".vms", ".vsi", ".pt")
_SKIP = "skip_unusable=True (--skip-unusable)"

type _Faults = defaultdict[str, list[str]]


@dataclass(frozen=True)
class SlideFolder:
    """Stored bags, and their labels as written. `columns` and `unused` are as in `Reading`."""

    bags: Bags
    labels: pd.Series | None
    columns: dict[str, str]
    unused: list[str]


def slide_files(folder: Path) -> list[Path]:
    """The HDF5 files in a folder, or else in its ``h5_files``, where CLAM puts them."""
    for place in filter(Path.is_dir, (folder, folder / "h5_files")):
        if files := sorted(filter(_is_slide, place.iterdir())):
            return files
    return []


def read_slides(
    folder: Path,
    labels: Path | None,
    request: Request,
    *,
    with_labels: bool = True,
    sheet: str | None = None,
    skip_unusable: bool = False,
) -> SlideFolder:
    """Make a bag of each slide, or of each slide and task, in the order of the files' names.

    Every slide that cannot be used is named: in one error, or with `skip_unusable` in one warning.
    """
    _check_request(folder, labels, request, sheet)
    files = slide_files(folder)
    if not files:
        below = sorted({str(path.parent) for path in folder.rglob("*") if _is_slide(path)})
        hint = f"; choose the folder of features among {some(below)}" * bool(below)
        raise ValueError(f"{folder}: this folder has no .h5 files of slides{hint}")
    faults: _Faults = defaultdict(list)
    rows = pd.DataFrame({"position": range(len(files))})
    columns: dict[str, str] = {}
    unused: list[str] = []
    if labels is not None:
        inside = not labels.exists() and (folder / labels).exists()
        labels = folder / labels if inside else labels
        with_labels = with_labels and request.label is not False
        try:
            rows, columns, unused = _join(labels, files, request, with_labels, sheet, faults)
        except ValueError as error:
            raise ValueError(f"{labels}: {error}") from None
    slides = _open_all(files, request.n_features, faults)
    rows = rows[rows["position"].isin(slides)]
    if faults:
        _report(folder, faults, skip=skip_unusable, any_left=not rows.empty)

    chosen = [slides[position] for position in rows["position"]]
    usual = Counter(slide.side for slide in chosen if slide.side).most_common(1) or [(1, 0)]
    boxes = {k: slides[k].boxes(usual[0][0]) for k in set(rows["position"])}
    bags = Bags(
        [slide.features for slide in chosen],
        ids=[files[position].stem for position in rows["position"]],
        tasks=rows["task"].tolist() if "task" in rows else None,
        groups=rows["group"].tolist() if "group" in rows else None,
        boxes=None if chosen[0].coords is None else [boxes[k] for k in rows["position"]],
    )
    return SlideFolder(bags, rows.get("label"), columns, unused)


def _is_slide(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES and not path.name.startswith(".")


def _check_request(folder: Path, labels: Path | None, request: Request, sheet: str | None) -> None:
    if request.features is not None:
        raise ValueError(f"{folder}: {option('features')} is for a table, not a folder of slides")
    given = {role: getattr(request, role) for role in ("bag", "label", "task", "group")}
    for name, value in {**given, "ignore": request.ignore or None, "sheet": sheet}.items():
        if labels is None and value is not None and value is not False:
            raise ValueError(f"{folder}: {option(name)} needs a table, given as {option('labels')}")


class _SlideIndex(NameIndex):
    """An id may also be the name of the scan that the features came from."""

    def find(self, text: str) -> list[int]:
        found = super().find(text)
        if not found and text.lower().endswith(_SCANS):
            return super().find(text.rpartition(".")[0])
        return found


def _join(
    path: Path,
    files: list[Path],
    request: Request,
    with_labels: bool,
    sheet: str | None,
    faults: _Faults,
) -> tuple[pd.DataFrame, dict[str, str], list[str]]:
    """The rows that have a label and a file, each with that file's position; and the columns."""
    index = _SlideIndex([file.name for file in files], _SUFFIXES)
    table = read_table(path, [*request.names, *FILE_COLUMNS], index.is_value, sheet=sheet)
    roles = assign_roles(table, request, index, "slide", with_labels)
    rows = pd.DataFrame({role: table.filled_text(roles[role]) for role in roles if role != "label"})
    found = rows["bag"].map(index.find)
    for row, matches in found.items():
        if len(matches) > 1:
            choices = " or ".join(repr(files[position].name) for position in matches)
            raise ValueError(f"row {row} may be {choices}; write the name in full")
    rows["position"] = [matches[0] if matches else -1 for matches in found]
    for name in rows.loc[rows["position"] < 0, "bag"].unique():
        faults[f"listed in {path.name}, but no file"].append(name)
    rows = rows[rows["position"] >= 0]
    missing = "no label" if with_labels else f"no row in {path.name}"
    for position in sorted(set(range(len(files))) - set(rows["position"])):
        faults[missing].append(files[position].stem)
    if with_labels:
        rows["label"] = table.text(roles["label"])
        blank = rows["label"].str.casefold().isin(["", "na", "n/a", "nan", "null", "#n/a", "?"])
        for entry in rows[blank].to_dict("records"):
            task = f" ({entry['task']})" if "task" in entry else ""
            faults[missing].append(files[entry["position"]].stem + task)
        rows = rows[~blank]
        rows["label"] = unify_spellings(rows["label"])
    return (
        without_repeats(rows, "slide").sort_values("position", kind="stable"),
        {role: f"{table.describe(column)} of {path.name}" for role, column in roles.items()},
        [table.describe(column) for column in table.columns if column not in roles.values()],
    )


def _open_all(files: list[Path], width: int | None, faults: _Faults) -> dict[int, Slide]:
    """The usable slides, by position. They have the model's `width`, or else the commonest."""
    slides = {}
    with progress_bar(True, "Opening slides", len(files), "slide") as bar:
        for position, file in enumerate(files):
            try:
                slides[position] = open_slide(file)
            except Unusable as error:
                faults[str(error)].append(file.stem)
            bar.update()
    if not slides:
        return slides
    expected = "most slides have" if width is None else "the model was fitted on"
    width = width or int(np.bincount([s.features.shape[1] for s in slides.values()]).argmax())
    placed = any(slide.coords is not None for slide in slides.values())
    for position, slide in list(slides.items()):
        if (own := slide.features.shape[1]) != width:
            fault = f"{own} features, where {expected} {width}"
        elif placed and slide.coords is None:
            fault = "no coords, unlike other slides"
        else:
            continue
        faults[fault].append(files[position].stem)
        del slides[position]
    return slides


def _report(folder: Path, faults: _Faults, *, skip: bool, any_left: bool) -> None:
    most = None if any_left else 8
    listed = "; ".join(
        f"{fault}: {some(map(repr, names), most or len(names))}" for fault, names in faults.items()
    )
    if not any_left:
        raise ValueError(f"{folder}: no slide can be used. {listed}")
    count = len({name for names in faults.values() for name in names})
    counted = f"{count} slide{'s' * (count != 1)}"
    if not skip:
        raise ValueError(
            f"{folder}: {counted} cannot be used ({listed}). To go on with the rest, pass {_SKIP}"
        )
    warnings.warn(f"{folder}: skipped {counted} ({listed})", stacklevel=4)
