"""A folder of slides' features as DATA."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bayesmil.io.slides import SlideFolder


def add_slide_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument_group("slides", "For when DATA is a folder of .h5 files.").add_argument(
        "--skip-unusable",
        action="store_true",
        help="list slides without tissue, features or a label, and go on without them",
    )


def is_slides(args: argparse.Namespace) -> bool:
    """Trident's whole output counts too, so that the error points to its features."""
    from bayesmil.io.slides import slide_files

    folder = args.data[0]
    below = (any(folder.glob(f"{above}features_*/*.h5")) for above in ("", "*/"))
    return folder.is_dir() and (bool(slide_files(folder)) or any(below))


def slide_paths(args: argparse.Namespace) -> list[Path]:
    """The files that may be read inside the folder."""
    from bayesmil.io.slides import slide_files

    if not is_slides(args):
        return []
    return [*slide_files(args.data[0]), *([args.data[0] / args.labels] if args.labels else [])]


def open_slides(args: argparse.Namespace, model: Any, *, with_labels: bool) -> SlideFolder:
    """Open the folder and say what was understood. With a `model`, it must have its features."""
    from bayesmil.io.columns import Request
    from bayesmil.io.label_table import some
    from bayesmil.io.slides import read_slides

    given = {name: getattr(args, name) for name in ("bag", "label", "task", "group", "features")}
    width = None if model is None else model.n_features_in_
    found = read_slides(
        args.data[0],
        args.labels,
        Request(**given, ignore=args.ignore or (), n_features=width),
        with_labels=with_labels,
        sheet=args.sheet,
        skip_unusable=args.skip_unusable,
    )
    bags = found.bags
    sizes = dict(zip(bags.ids, bags.sizes, strict=True))  # A slide may be under several tasks.
    print(
        f"{args.data[0]}: {len(sizes)} slides, {sum(sizes.values())} patches, "
        f"{bags.n_features} features"
    )
    if found.columns:
        print("  " + "; ".join(f"{role}: {column}" for role, column in found.columns.items()))
    if found.unused:
        print(f"  not used: {some(found.unused)}")
    return found
