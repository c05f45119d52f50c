"""A folder of slides' features, or of one file per bag, as DATA."""

import argparse
from pathlib import Path
from typing import Any

from bayesmil.cli.covariates import describe_covariates
from bayesmil.cli.request import column_request
from bayesmil.images.loading import SUFFIXES as IMAGES
from bayesmil.io.joining import file_names
from bayesmil.io.slides import HDF5, SUFFIXES, SlideFolder, read_slides, slide_files
from bayesmil.io.unusable import some


def is_slides(args: argparse.Namespace) -> bool:
    """Whether DATA is a folder of features. Beside images, only HDF5 files make it one.

    So does a folder with features further down, so that the error points to them.
    """
    folder = args.data[0]
    if not folder.is_dir():
        return False

    def holds(suffixes: tuple[str, ...]) -> bool:
        below = (name for _, _, names in folder.walk(follow_symlinks=True) for name in names)
        tables = [path.name for path in args.labels]
        return any(name.lower().endswith(suffixes) and name not in tables for name in below)

    files = slide_files(folder)
    trident = (any(folder.glob(f"{above}features_*/*.h5")) for above in ("", "*/"))
    if (files and files[0].suffix.lower() in HDF5) or any(trident):
        return True
    clam = bool(files) and files[0].parent != folder
    return clam or (not holds(IMAGES) and holds(SUFFIXES))


def slide_paths(args: argparse.Namespace) -> list[Path]:
    """The files that may be read inside the folder."""
    if not is_slides(args):
        return []
    return [*slide_files(args.data[0]), *(args.data[0] / path for path in args.labels)]


def open_slides(args: argparse.Namespace, model: Any, *, with_labels: bool) -> SlideFolder:
    """Open the folder and say what was understood. With a `model`, it must have its features."""
    found = read_slides(
        args.data[0],
        args.labels,
        column_request(args, model),
        positive=getattr(args, "positive", None),
        with_labels=with_labels,
        sheet=args.sheet,
    )
    bags = found.bags
    sizes = dict(zip(bags.ids, bags.sizes, strict=True))  # A slide may be under several tasks.
    nouns = ("bags", "instances") if bags.boxes is None else ("slides", "patches")
    counted = f"{len(sizes)} {nouns[0]}"
    if bags.slides is not None:
        count = len({name for own in bags.slides for name in own.categories})
        counted = (
            f"{len(sizes)} patients, with {count} {'files' if bags.boxes is None else 'slides'}"
        )
    print(
        f"{args.data[0]}: {counted}, {sum(sizes.values())} {nouns[1]}, {bags.n_features} features"
    )
    if found.columns:
        roles = "; ".join(f"{role}: {column}" for role, column in found.columns.items())
        print(f"  {file_names(args.labels)}: {roles}")
    describe_covariates(bags)
    if found.unused:
        print(f"  not used: {some(found.unused)}")
    return found
