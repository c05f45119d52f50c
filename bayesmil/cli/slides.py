"""A folder of slides' features, or of one file per bag, as DATA."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayesmil.cli.request import column_request

if TYPE_CHECKING:
    from bayesmil.io.slides import SlideFolder


def is_slides(args: argparse.Namespace) -> bool:
    """Whether DATA is a folder of features. Beside images, only HDF5 files make it one.

    So does a folder with features further down, so that the error points to them.
    """
    from bayesmil.images.loading import SUFFIXES as IMAGES
    from bayesmil.io.slides import HDF5, SUFFIXES, slide_files

    folder = args.data[0]
    if not folder.is_dir():
        return False

    def holds(suffixes: tuple[str, ...]) -> bool:
        below = (name for _, _, names in folder.walk(follow_symlinks=True) for name in names)
        table = args.labels and args.labels.name
        return any(name.lower().endswith(suffixes) and name != table for name in below)

    files = slide_files(folder)
    trident = (any(folder.glob(f"{above}features_*/*.h5")) for above in ("", "*/"))
    if (files and files[0].suffix.lower() in HDF5) or any(trident):
        return True
    clam = bool(files) and files[0].parent != folder
    return clam or (not holds(IMAGES) and holds(SUFFIXES))


def slide_paths(args: argparse.Namespace) -> list[Path]:
    """The files that may be read inside the folder."""
    from bayesmil.io.slides import slide_files

    if not is_slides(args):
        return []
    return [*slide_files(args.data[0]), *([args.data[0] / args.labels] if args.labels else [])]


def open_slides(args: argparse.Namespace, model: Any, *, with_labels: bool) -> SlideFolder:
    """Open the folder and say what was understood. With a `model`, it must have its features."""
    from bayesmil.io.slides import read_slides
    from bayesmil.io.unusable import some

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
    print(
        f"{args.data[0]}: {len(sizes)} {nouns[0]}, {sum(sizes.values())} {nouns[1]}, "
        f"{bags.n_features} features"
    )
    if found.columns:
        roles = "; ".join(f"{role}: {column}" for role, column in found.columns.items())
        print(f"  {args.labels.name}: {roles}")
    if found.unused:
        print(f"  not used: {some(found.unused)}")
    return found
