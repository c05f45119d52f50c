"""A folder of slides' features, or of one file per bag, as DATA."""

import argparse
from pathlib import Path
from typing import Any

from bayesmil.bags.container import one_encoder
from bayesmil.cli.covariates import describe_covariates
from bayesmil.cli.request import column_request
from bayesmil.images.loading import SUFFIXES as IMAGES
from bayesmil.io.folders import files_below
from bayesmil.io.joining import file_names
from bayesmil.io.slides import CLAM, HDF5, SlideFolder, read_slides, slide_files
from bayesmil.io.unusable import some


def is_slides(args: argparse.Namespace) -> bool:
    """Whether DATA is a folder of features, and not of images.

    Beside images, it needs HDF5 files of its own, CLAM's subfolders, or a file of features for
    every few thumbnails.
    """
    if not (folder := args.data[0]).is_dir():
        return False
    if not (files := slide_files(folder, _tables(args))):
        return False
    hdf5, place = files[0].suffix.lower() in HDF5, files[0].parent
    if (hdf5 and place == folder) or place.name.startswith((*CLAM, "features_")):
        return True
    images = sum(name.lower().endswith(IMAGES) for name in files_below(folder))
    return images <= 3 * len(files) * hdf5


def _tables(args: argparse.Namespace) -> list[Path]:
    return [*args.labels, *(args.data[0] / path for path in args.labels)]


def slide_paths(args: argparse.Namespace) -> list[Path]:
    """The files that may be read inside the folder."""
    if not is_slides(args):
        return []
    return [*slide_files(args.data[0]), *_tables(args)]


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
    one_encoder({"the model": getattr(model, "_encoder", None), str(args.data[0]): bags.encoder})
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
        + f" of the encoder {bags.encoder}" * bool(bags.encoder)
    )
    if found.columns:
        roles = "; ".join(f"{role}: {column}" for role, column in found.columns.items())
        print(f"  {file_names(args.labels)}: {roles}" if args.labels else f"  {roles}")
    describe_covariates(bags, args)
    if found.unused:
        print(f"  not used: {some(found.unused)}")
    return found
