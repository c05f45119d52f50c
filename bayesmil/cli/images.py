"""A folder of images as DATA: its flags, its labels, and its patches."""

from __future__ import annotations

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from bayesmil.bags import Bags
    from bayesmil.diagnostics.folds import Fold
    from bayesmil.images import ImageFolder, PatchExtractor

_PATCH_FLAGS = ("image_features", "patch_size", "stride", "longest_side")
_FOLDER_FLAGS = (*_PATCH_FLAGS, "labels", "cache", "jobs", "maps", "no_maps")


def add_image_arguments(parser: argparse.ArgumentParser, *, labelled: bool) -> None:
    flags = parser.add_argument_group("images", "For when DATA is a folder.")
    meaning = "each image's label (default: its subfolder)" if labelled else "each image's task"
    flags.add_argument("--labels", type=Path, metavar="CSV", help=f"table of {meaning}")
    if labelled:
        flags.add_argument(
            "--image-features",
            type=lambda text: text.lower() if text.lower() in ("default", "rnfl") else text,
            metavar="KIND",
            help="default, rnfl, or the name of a pretrained encoder",
        )
        for flag, meaning in {
            "--patch-size": "side of a patch (default: 96; rnfl: 200)",
            "--stride": "step between patches (default: half a patch)",
            "--longest-side": "resize images to this (default: as they are; rnfl: 1000)",
        }.items():
            flags.add_argument(flag, type=int, metavar="PIXELS", help=meaning)
    else:
        maps = flags.add_mutually_exclusive_group()
        maps.add_argument(
            "--maps", type=Path, metavar="FOLDER", help="for the maps (default: OUTPUT-maps)"
        )
        maps.add_argument("--no-maps", action="store_true", default=None, help="write tables only")
    flags.add_argument("--cache", type=Path, metavar="FOLDER", help="keep features between runs")
    flags.add_argument("--jobs", type=int, metavar="N", help="images at once (default: all cores)")


def is_folder(args: argparse.Namespace) -> bool:
    """Whether DATA is a folder of images. Flags that are for the other kind of DATA are refused."""
    args.data[0].stat()  # A mistyped name is neither kind.
    if not any(path.is_dir() for path in args.data):
        if flag := _first_given(args, _FOLDER_FLAGS):
            raise ValueError(f"{flag} is for a folder of images, but {args.data[0]} is a file")
        return False
    if len(args.data) > 1:
        raise ValueError("give one folder; for several tasks, add a task column to --labels")
    if args.features is not None:
        raise ValueError("--features names a table's columns; for images, use --image-features")
    return True


def read_images(args: argparse.Namespace, *, labelled: bool = True) -> ImageFolder:
    """Find the images and say what was understood. If `labelled`, they have two classes."""
    from bayesmil.images.folder import scan
    from bayesmil.io.columns import Request
    from bayesmil.io.label_table import some

    roles = {role: getattr(args, role) for role in ("bag", "label", "task", "group")}
    request = Request(**roles, ignore=args.ignore or ())
    positive = getattr(args, "positive", None)
    found = scan(args.data[0], args.labels, request, positive=positive, with_labels=labelled)
    print(f"{args.data[0]}: {len(set(found.ids))} images")
    if found.columns:
        print("  " + "; ".join(f"{role}: {column}" for role, column in found.columns.items()))
    if found.unused:
        print(f"  not used: {some(found.unused)}")
    if found.y is not None:
        if found.classes is None:
            count = len(set(found.y.tolist()))
            fault = f"{count} classes; choose one to set against the rest with --positive"
            fault = "only one class; positive and negative ones are needed" if count == 1 else fault
            raise ValueError(f"{args.labels or args.data[0]}: the images have {fault}")
        (negative, positive), count = found.classes, found.y.sum()
        print(
            f"  positive: {positive} ({count} images); "
            f"negative: {negative} ({len(found.y) - count})"
        )
    return found


def make_extractor(args: argparse.Namespace) -> PatchExtractor:
    from bayesmil.images import PatchExtractor

    sizes = {name: getattr(args, name) for name in _PATCH_FLAGS[1:]}
    kind = args.image_features or "default"
    return _tuned(PatchExtractor(features=kind, random_state=args.seed, **sizes), args)


def split_model(
    model: Any, path: Path, args: argparse.Namespace
) -> tuple[PatchExtractor | None, Any]:
    """A saved model's extractor, which it must have just if DATA is a folder, and its estimator."""
    steps = [step for _, step in model.steps] if hasattr(model, "steps") else [model]
    if len(steps) > 1 + hasattr(steps[0], "patch_size"):
        raise ValueError(f"{path} is a pipeline with further steps; use it in Python")
    if not is_folder(args):
        if len(steps) > 1:
            raise ValueError(f"{path} was fitted on images; give a folder, not {args.data[0]}")
        return None, steps[-1]
    if len(steps) == 1:
        raise ValueError(f"{path} was not fitted on images, but {args.data[0]} is a folder")
    if flag := _first_given(args, _PATCH_FLAGS):
        raise ValueError(f"{path} sets how patches are described, so leave out {flag}")
    return _tuned(steps[0], args), steps[1]


def extract(extractor: PatchExtractor, found: ImageFolder) -> Bags:
    """The bags of a fitted extractor. An image under several tasks is described once."""
    distinct = {path: k for k, path in enumerate(dict.fromkeys(found.images))}
    bags = extractor.transform(list(distinct))
    return named(bags[[distinct[path] for path in found.images]], found)


def named(arrays: Any, found: ImageFolder) -> Bags:
    """One bag per image, with the folder's ids, tasks and groups."""
    from bayesmil.bags import Bags

    return Bags(arrays, ids=found.ids, tasks=found.tasks, groups=found.groups)


def outline(found: ImageFolder) -> Bags:
    """Bags without features: enough to choose a model and folds before any image is read."""
    import numpy as np

    return named(np.zeros((len(found.ids), 1, 1)), found)


def proba_with_dictionaries(
    extractor: PatchExtractor, model: Any, found: ImageFolder, folds: list[Fold]
) -> list[NDArray[Any]]:
    """Each fold's held-out probabilities, with a dictionary from its own training images.

    The descriptors, which the dictionary does not affect, are computed once.
    """
    from sklearn.base import clone

    from bayesmil.estimators.runtime import progress_bar

    assert found.y is not None
    parts = []
    with (
        TemporaryDirectory() as scratch,
        progress_bar(True, "Cross-validating", len(folds), "fit") as bar,
    ):
        extractor.set_params(memory=extractor.memory or scratch)
        for train, test in folds:
            bags = extract(extractor.fit([found.images[k] for k in train]), found)
            parts.append(clone(model).fit(bags[train], found.y[train]).predict_proba(bags[test]))
            bar.update()
    return parts


def _tuned(extractor: PatchExtractor, args: argparse.Namespace) -> PatchExtractor:
    if args.jobs is not None and args.jobs < 1:
        raise ValueError(f"--jobs must be at least 1, not {args.jobs}")
    return extractor.set_params(n_jobs=args.jobs or -1, memory=args.cache and str(args.cache))


def _first_given(args: argparse.Namespace, names: tuple[str, ...]) -> str | None:
    given = (name for name in names if getattr(args, name, None) is not None)
    return next(("--" + name.replace("_", "-") for name in given), None)
