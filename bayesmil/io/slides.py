"""Open a folder with a file for each bag, such as the slides of CLAM, Trident and STAMP."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from bayesmil.bags import Bags
from bayesmil.bags.names import are_patients, is_person, suggested_patients
from bayesmil.bags.patients import by_patient
from bayesmil.bags.vocabulary import SCANS, SPLIT_PARTS
from bayesmil.bags.words import normalise
from bayesmil.io.bag_file import INDICES, open_array, open_table
from bayesmil.io.columns import Request, patient_columns
from bayesmil.io.covariates import covariates_in
from bayesmil.io.folders import by_subfolder, files_below
from bayesmil.io.formats.detect import read_table
from bayesmil.io.grouping import aliases, clues_in, find_groups, read_clues
from bayesmil.io.label_table import NameIndex, join_labels
from bayesmil.io.second_file import split_request
from bayesmil.io.slide_file import Slide, Unusable, open_slide
from bayesmil.io.table import naming, option
from bayesmil.io.unusable import Faults, settle, some
from bayesmil.runtime import progress_bar, warn

# Only the first of these kinds that a folder has is read.
HDF5, _ARRAYS, _TABLES = (".h5", ".hdf5"), (".npy", ".pt", ".pth"), (".csv", ".tsv")
SUFFIXES = (*HDF5, *_ARRAYS, *_TABLES)
CLAM = ("h5_files", "pt_files")


@dataclass(frozen=True)
class SlideFolder:
    """Bags, and their labels as written. The rest is as in `Reading`."""

    bags: Bags
    labels: pd.Series | None
    columns: dict[str, str]
    unused: list[str]
    doubt: str


def slide_files(folder: Path, tables: Sequence[Path] = ()) -> list[Path]:
    """The bags' files in a folder, in CLAM's or Trident's folder of features, or in subfolders."""
    names = (name for name in files_below(folder, tables) if not name.lower().endswith(INDICES))
    found = [Path(name) for name in names if name.lower().endswith(SUFFIXES)]
    found = [path for path in found if "patches" not in path.parts] or found  # Only coordinates.
    hdf5, arrays, csv = (
        [p for p in found if p.suffix.lower() in k] for k in (HDF5, _ARRAYS, _TABLES)
    )
    near = (
        [path for path in own if path.parent == Path(place)]
        for own in (hdf5, arrays, [] if hdf5 or len(arrays) >= len(csv) else csv)
        for place in ("", *CLAM)
    )
    if not (files := next(filter(None, near), [])):
        trident = [path for path in hdf5 + arrays if path.parent.name.startswith("features_")]
        files = trident or hdf5 or arrays or csv
        places = sorted({str(folder / path.parent) for path in trident})
        encoders, stems = {p.parent.name for p in trident}, {p.stem for p in trident}
        if len(encoders) > 1 or len(stems) < len(trident):
            raise ValueError(f"{folder}: choose the folder of features among {some(places)}")
    elif files[0] in hdf5 and len(files[0].parts) == 1:  # STAMP mirrors the slides' own folders.
        stems = {path.stem for path in files}
        files += [path for path in hdf5 if path.stem not in stems]
    return [folder / path for path in files]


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
    if not (files := slide_files(folder, labels)):
        raise ValueError(f"{folder}: this folder has no .h5 files, nor one file per bag")
    # Beside files of its own, those further down count only if a table names them.
    extra = [file for file in files if file.parent != folder == files[0].parent]
    if extra and not labels:
        warn(f"{folder}: not read, as no table names them: {some(map(str, extra))}")
        files = files[: -len(extra)]
    names, paths = _names(folder, files)
    if sheet is not None and not labels:
        raise ValueError(f"{folder}: {option('sheet')} needs a table, given as {option('labels')}")
    here, there = _split(folder, files, request)
    noun = "slide" if files[0].suffix.lower() in HDF5 else "bag"
    unlisted: set[str] = set()
    if labels:
        index = SlideIndex(names, noun, SUFFIXES)
        joined = join_labels(
            labels, index, there, positive=positive, with_labels=with_labels, sheet=sheet
        )
        unlisted = {*names[len(files) - len(extra) :]} - {names[k] for k in joined.rows["position"]}
        for fault, own in [*joined.faults.items()] if unlisted else ():
            joined.faults[fault] = [name for name in own if name not in unlisted]
    else:
        tops = [path.rpartition("/")[0].partition("/")[0] for path in paths]
        classes = with_labels and request.label is not False and _are_classes(tops)
        with naming(folder):
            joined = by_subfolder(names, tops if classes else None, there, positive)
        if names is paths and not classes:
            warn(
                f"{folder}: names recur in its subfolders; if those hold other features of "
                f"the same {noun}s, give only one"
            )
    slides = _open_all(files, names, unlisted, here, noun, joined.faults)
    rows = joined.rows[joined.rows["position"].isin(slides)]
    settle(folder, joined.faults, noun, skip=request.skip_unusable, any_left=not rows.empty)

    chosen = [slides[position] for position in rows["position"]]
    usual = Counter(slide.side for slide in chosen if slide.side).most_common(1) or [(1, 0)]
    boxes = {k: slides[k].boxes(usual[0][0]) for k in set(rows["position"])}
    if any(slides[k].centred and own.min() < 0 for k, own in boxes.items()):  # No centres, then.
        boxes = {k: replace(slides[k], centred=False).boxes(usual[0][0]) for k in boxes}
    bags = Bags(
        [slide.features for slide in chosen],
        ids=[names[position] for position in rows["position"]],
        tasks=rows.get("task"),
        boxes=None if chosen[0].coords is None else [boxes[k] for k in rows["position"]],
        covariates=covariates_in(rows),
    )
    bags._microns = {names[k]: slides[k].microns for k in boxes if slides[k].microns}
    if not request.any_encoder:
        bags.encoder = next(filter(None, (slide.encoder for slide in chosen)), None)
    if bags.encoder and (
        bare := [k for k, own in zip(bags.ids, chosen, strict=True) if not own.encoder]
    ):
        warn(f"{folder}: the features are of {bags.encoder!r}, but {some(bare)} name no encoder")
    bags, first = by_patient(bags, rows.get("patient"))
    rows = rows.iloc[first]
    inside = _clues_inside([files[position] for position in rows["position"]], here)
    clues = pd.concat([clues_in(rows), inside], axis=1)
    if "patient" not in rows and any("/" in path for path in paths):
        clues["hint: the subfolders"] = suggested_patients(np.array(paths))[rows["position"]]
    groups, doubt = find_groups(bags.ids, clues, request, whole="patient" in rows)
    bags.groups, bags._aliases = groups, aliases(clues)
    return SlideFolder(bags, rows.get("label"), joined.columns, joined.unused, doubt)


def _names(folder: Path, files: list[Path]) -> tuple[list[str], list[str]]:
    """The bags' ids; and their paths within the folder, which are the ids if stems recur."""
    parts = (file.relative_to(folder).with_suffix("").parts for file in files)
    paths = ["/".join(part for part in own if part not in CLAM) for own in parts]
    name, count = Counter(paths).most_common(1)[0]
    if count > 1:
        raise ValueError(f"{folder}: the bag {name!r} has {count} files; keep one kind in a folder")
    stems = [file.stem for file in files]
    return stems if len(set(stems)) == len(stems) else paths, paths


def _are_classes(folders: list[str]) -> bool:
    """Whether the bags' subfolders may be classes, and not the parts of a split or patients."""
    names = {*folders}
    others = any(normalise(name) in SPLIT_PARTS or is_person(name) for name in names)
    return all(names) and len(names) > 1 and not others and not are_patients(folders)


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


def _split(folder: Path, files: list[Path], request: Request) -> tuple[Request, Request]:
    """What concerns the bags' files, and what the labels."""
    here, there = request, request
    if files[0].suffix.lower() in _TABLES:
        for file in files:
            with suppress(ValueError, OSError):  # It is reported when all are opened.
                here, rest = split_request(
                    read_table(file, request.names), replace(request, covariates=())
                )
                there = replace(request, ignore=rest.ignore, missing=rest.missing)
                break
    elif request.layer or request.obsm:
        raise ValueError(f"{folder}: {option('layer')} and {option('obsm')} are for an .h5ad file")
    elif request.features is not None:
        raise ValueError(f"{folder}: {option('features')} is for tables, not a folder of arrays")
    return replace(here, covariates=()), there


class SlideIndex(NameIndex):
    """An id may also be a file's name, or that of the scan that the features came from."""

    def _ranked(self, text: str) -> tuple[int, list[int]]:
        rank, found = super()._ranked(text)
        if not found and text.lower().endswith(SUFFIXES + SCANS):
            rank, found = super()._ranked(text.rpartition(".")[0])
            rank += 100
        return rank, found


def _open_all(
    files: list[Path],
    names: list[str],
    unlisted: set[str],
    request: Request,
    noun: str,
    faults: Faults,
) -> dict[int, Slide]:
    """The usable slides, by position. They have the model's width, or else the commonest."""
    slides, width = {}, request.n_features
    unfinished = {file for place in {f.parent for f in files} for file in _unfinished(place, files)}
    with progress_bar(True, f"Opening {noun}s", len(files), noun) as bar:
        for position, file in enumerate(files):
            if names[position] in unlisted:
                continue
            try:
                if file in unfinished:
                    raise Unusable("an unfinished extraction, with no file in pt_files")
                if (kind := file.suffix.lower()) in _TABLES:
                    slides[position] = open_table(file, request)
                else:
                    slides[position] = open_slide(file) if kind in HDF5 else open_array(file)
            except Unusable as error:
                faults[str(error)].append(names[position])
            bar.update()
    if not slides:
        return slides
    expected = f"most {noun}s have" if width is None else "the model was fitted on"
    width = width or int(np.bincount([s.features.shape[1] for s in slides.values()]).argmax())
    placed = any(slide.coords is not None for slide in slides.values())
    encoders = Counter(s.encoder for s in slides.values() if s.encoder and not request.any_encoder)
    usual = max(encoders, key=encoders.__getitem__, default="")
    for position, slide in list(slides.items()):
        if usual and normalise(slide.encoder or usual) != normalise(usual):
            fault = f"features of the encoder {slide.encoder!r}, where most have {usual!r}"
        elif (own := slide.features.shape[1]) != width:
            fault = f"{own} features, where {expected} {width}"
        elif placed and slide.coords is None:
            fault = "no coords, unlike other slides"
        else:
            continue
        faults[fault].append(names[position])
        del slides[position]
    return slides


def _unfinished(place: Path, files: list[Path]) -> list[Path]:
    """CLAM appends to a slide's .h5 file, and writes its .pt file when it is done."""
    done = place.absolute().parent / "pt_files"
    if place.absolute().name != "h5_files" or not done.is_dir():
        return []
    finished, own = (
        {path.stem for path in done.glob("*.pt")},
        [f for f in files if f.parent == place],
    )
    return [file for file in own if file.stem not in finished and (finished or len(own) == 1)]
