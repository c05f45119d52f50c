"""Open a folder with a file for each bag, such as the slides of CLAM, Trident and STAMP."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from bayesmil.bags import Bags
from bayesmil.bags.patients import by_patient
from bayesmil.io.bag_file import open_array, open_table
from bayesmil.io.columns import Request, patient_columns
from bayesmil.io.covariates import covariates_in
from bayesmil.io.formats.detect import read_table
from bayesmil.io.grouping import aliases, clues_in, find_groups, read_clues
from bayesmil.io.label_table import Joined, NameIndex, join_labels
from bayesmil.io.second_file import split_request
from bayesmil.io.slide_file import Slide, Unusable, open_slide
from bayesmil.io.table import NoColumnError, option
from bayesmil.io.unusable import Faults, settle, some
from bayesmil.runtime import progress_bar

# Only the first of these kinds that a folder has is read.
HDF5, _ARRAYS, _TABLES = (".h5", ".hdf5"), (".npy", ".pt", ".pth"), (".csv", ".tsv")
SUFFIXES = (*HDF5, *_ARRAYS, *_TABLES)
_SCANS = (".svs", ".ndpi", ".mrxs", ".scn", ".tif", ".tiff", ".bif", ".czi", ".vms", ".vsi")


@dataclass(frozen=True)
class SlideFolder:
    """Bags, and their labels as written. The rest is as in `Reading`."""

    bags: Bags
    labels: pd.Series | None
    columns: dict[str, str]
    unused: list[str]
    doubt: str


def slide_files(folder: Path) -> list[Path]:
    """The bags' files in a folder, or else in the subfolders where CLAM puts them."""
    places = (folder, folder / "h5_files", folder / "pt_files")
    found = (_of_kind(place, kind) for kind in (HDF5, _ARRAYS, _TABLES) for place in places)
    return next(filter(None, found), [])


def _of_kind(place: Path, kind: tuple[str, ...], pattern: str = "*") -> list[Path]:
    return sorted(p for p in place.glob(pattern) if p.suffix.lower() in kind and p.name[0] != ".")


def read_slides(
    folder: Path,
    labels: Sequence[Path],
    request: Request,
    *,
    positive: object = None,
    with_labels: bool = True,
    sheet: str | None = None,
) -> SlideFolder:
    """Make a bag of each slide or patient, and task, in the order of the files' names."""
    labels = [folder / p if not p.exists() and (folder / p).exists() else p for p in labels]
    files = [f for f in slide_files(folder) if f.resolve() not in map(Path.resolve, labels)]
    kind = files[0].suffix.lower() if files else None
    if not files or (kind in _TABLES and _of_kind(folder, HDF5, "*/**/*")):
        below = sorted({str(path.parent) for path in _of_kind(folder, SUFFIXES, "*/**/*")})
        hint = f"; choose the folder of features among {some(below)}" * bool(below)
        raise ValueError(f"{folder}: this folder has no .h5 files, nor one file per bag{hint}")
    stem, count = Counter(file.stem for file in files).most_common(1)[0]
    if count > 1 and kind not in HDF5:
        raise ValueError(f"{folder}: the bag {stem!r} has {count} files; keep one kind in a folder")
    here, there = _split(folder, files, labels, request, sheet)
    noun = "slide" if kind in HDF5 else "bag"
    joined = Joined(pd.DataFrame({"position": range(len(files))}), defaultdict(list), {}, [])
    if labels:
        index = _SlideIndex([file.stem for file in files], noun, SUFFIXES)
        joined = join_labels(
            labels, index, there, positive=positive, with_labels=with_labels, sheet=sheet
        )
    slides = _open_all(files, here, noun, joined.faults)
    rows = joined.rows[joined.rows["position"].isin(slides)]
    settle(folder, joined.faults, noun, skip=request.skip_unusable, any_left=not rows.empty)

    chosen = [slides[position] for position in rows["position"]]
    usual = Counter(slide.side for slide in chosen if slide.side).most_common(1) or [(1, 0)]
    boxes = {k: slides[k].boxes(usual[0][0]) for k in set(rows["position"])}
    bags = Bags(
        [slide.features for slide in chosen],
        ids=[files[position].stem for position in rows["position"]],
        tasks=rows.get("task"),
        boxes=None if chosen[0].coords is None else [boxes[k] for k in rows["position"]],
        covariates=covariates_in(rows),
    )
    bags, first = by_patient(bags, rows.get("patient"))
    rows = rows.iloc[first]
    inside = _clues_inside([files[position] for position in rows["position"]], here)
    clues = pd.concat([clues_in(rows), inside], axis=1)
    groups, doubt = find_groups(bags.ids, clues, request, whole="patient" in rows)
    bags.groups, bags._aliases = groups, aliases(clues)
    return SlideFolder(bags, rows.get("label"), joined.columns, joined.unused, doubt)


def _clues_inside(files: list[Path], request: Request) -> pd.DataFrame:
    """The patients that the bags' own tables name, if the first one does."""
    found: list[pd.Series] = []
    for file in files if files[0].suffix.lower() in _TABLES else ():
        table = read_table(file, request.names)
        bag = pd.Series(0, table.cells.index)
        if not found and not patient_columns(table, table.columns, bag):
            break
        found.append(read_clues(table, {}, request, bag, ()).iloc[0])
    return pd.DataFrame(found).reset_index(drop=True)


def _split(
    folder: Path, files: list[Path], labels: Sequence[Path], request: Request, sheet: str | None
) -> tuple[Request, Request]:
    """What concerns the bags' files, and what the labels."""
    here, there = request, request
    if files[0].suffix.lower() in _TABLES:
        for file in files:
            with suppress(ValueError, OSError):  # It is reported when all are opened.
                here, rest = split_request(
                    read_table(file, request.names), replace(request, covariates=())
                )
                there = replace(request, ignore=rest.ignore)
                break
    elif request.features is not None:
        raise ValueError(f"{folder}: {option('features')} is for tables, not a folder of arrays")
    if request.covariates and not labels:
        needed = ", ".join(map(str, request.covariates))
        raise ValueError(
            f"{folder}: the covariates {needed} need a table, given as {option('labels')}"
        )
    given = {role: getattr(there, role) for role in ("bag", "label", "task", "group")}
    for name, value in {**given, "ignore": there.ignore or None, "sheet": sheet}.items():
        if not labels and value is not None and value is not False:
            raise NoColumnError(
                f"{folder}: {option(name)} needs a table, given as {option('labels')}"
            )
    return replace(here, covariates=()), there


class _SlideIndex(NameIndex):
    """An id may also be a file's name, or that of the scan that the features came from."""

    def _ranked(self, text: str) -> tuple[int, list[int]]:
        rank, found = super()._ranked(text)
        if not found and text.lower().endswith(SUFFIXES + _SCANS):
            rank, found = super()._ranked(text.rpartition(".")[0])
            rank += 100
        return rank, found


def _open_all(files: list[Path], request: Request, noun: str, faults: Faults) -> dict[int, Slide]:
    """The usable slides, by position. They have the model's width, or else the commonest."""
    slides, width, place = {}, request.n_features, files[0].absolute().parent
    # CLAM appends to a slide's .h5 file, and writes its .pt file when it is done.
    done = place.parent / "pt_files"
    finished = {path.stem for path in done.glob("*.pt")}
    clam = place.name == "h5_files" and done.is_dir() and (finished or len(files) == 1)
    with progress_bar(True, f"Opening {noun}s", len(files), noun) as bar:
        for position, file in enumerate(files):
            try:
                if clam and file.stem not in finished:
                    raise Unusable("an unfinished extraction, with no file in pt_files")
                if (kind := file.suffix.lower()) in _TABLES:
                    slides[position] = open_table(file, request)
                else:
                    slides[position] = open_slide(file) if kind in HDF5 else open_array(file)
            except Unusable as error:
                faults[str(error)].append(file.stem)
            bar.update()
    if not slides:
        return slides
    expected = f"most {noun}s have" if width is None else "the model was fitted on"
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
