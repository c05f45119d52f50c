"""A folder of images as DATA: its flags, its labels, and its patches."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from PIL import Image
from sklearn.utils.parallel import Parallel, delayed

from bayesmil.bags import Bags
from bayesmil.cli.classes import describe_classes
from bayesmil.cli.covariates import describe_covariates
from bayesmil.cli.outcome import describe_outcome, positive_of, settle_outcome
from bayesmil.cli.request import check_groups, column_request, source_of_labels
from bayesmil.cli.slides import is_slides
from bayesmil.estimators.folds import Fold
from bayesmil.images import PatchExtractor
from bayesmil.images.folder import ImageFolder, scan
from bayesmil.images.loading import as_float, load_pixels
from bayesmil.io.unusable import some

_PATCH_FLAGS = ("image_features", "patch_size", "stride", "longest_side")
_IMAGE_FLAGS = (*_PATCH_FLAGS, "cache")
_FOLDER_FLAGS = (*_IMAGE_FLAGS, "maps", "no_maps", "geojson")


def is_folder(args: argparse.Namespace) -> bool:
    """Whether DATA is a folder of images. Flags that are for the other kind of DATA are refused."""
    args.data[0].stat()  # A mistyped name is neither kind.
    if args.jobs is not None and args.jobs < 1:
        raise ValueError(f"--jobs must be at least 1, not {args.jobs}")
    folders, slides = any(path.is_dir() for path in args.data), is_slides(args)
    if folders and len(args.data) > 1:
        raise ValueError("give one folder; for several tasks, add a task column to --labels")
    if slides or not folders:
        if flag := _first_given(args, _IMAGE_FLAGS if slides else _FOLDER_FLAGS):
            kind = "holds slides' features" if slides else "is a file"
            raise ValueError(f"{flag} is for a folder of images, but {args.data[0]} {kind}")
        if args.jobs is not None and args.model != "auto":
            raise ValueError("--jobs is for a folder of images, or for fitting --model auto")
        return False
    if args.sheet is not None:
        raise ValueError(f"--sheet is for a workbook as DATA, but {args.data[0]} is a folder")
    if flag := _first_given(args, ("layer", "obsm")):
        raise ValueError(f"{flag} is for an .h5ad file, but {args.data[0]} is a folder")
    if args.features is not None:
        raise ValueError("--features names a table's columns; for images, use --image-features")
    return True


def find_images(
    args: argparse.Namespace, *, positive: object = None, labelled: bool = True, model: Any = None
) -> ImageFolder:
    """The images in DATA, with what --labels or their subfolders say of them."""
    request = column_request(args, model)
    return scan(args.data[0], args.labels, request, positive=positive, with_labels=labelled)


def describe_images(args: argparse.Namespace, found: ImageFolder) -> None:
    whose = "" if found.patients is None else f" of {len(set(found.patients))} patients"
    print(f"{args.data[0]}: {len(set(found.ids))} images{whose}")
    if found.columns:
        print("  " + "; ".join(f"{role}: {column}" for role, column in found.columns.items()))
    describe_covariates(outline(found)[0], args)
    if found.unused:
        print(f"  not used: {some(found.unused)}")


def read_images(args: argparse.Namespace) -> ImageFolder:
    """Find labelled images, settle ``args.outcome``, and say what was understood."""
    found = find_images(args, positive=positive_of(args))
    describe_images(args, found)
    check_groups(args, args.data[0], found.doubt)
    assert found.y is not None
    if not settle_outcome(args, source_of_labels(args), found.y):
        describe_outcome(args, *outline(found))
        return found
    assert found.classes is not None
    describe_classes(outline(found)[1], found.classes, "patients" if found.patients else "images")
    return found


def make_extractor(args: argparse.Namespace) -> PatchExtractor:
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
        if len(steps) > 1 and is_slides(args):
            raise ValueError(f"{path} was fitted on images, but {args.data[0]} holds features")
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
    return found.label(bags[[distinct[path] for path in found.images]])[0]


def outline(found: ImageFolder) -> tuple[Bags, Any]:
    """Bags without features, and any labels: enough to choose a model."""
    return found.label(np.zeros((len(found.ids), 1, 1)))


def thumbnails(found: ImageFolder, jobs: int | None) -> Bags:
    """Bags with just enough of each image to know its copies."""

    def shrunk(path: Path) -> Any:
        planes = (as_float(plane) for plane in load_pixels(path).transpose(2, 0, 1))
        small = [Image.fromarray(plane).resize((8, 8), Image.Resampling.BOX) for plane in planes]
        return np.array(small).reshape(1, -1)

    paths = dict.fromkeys(found.images)
    small = Parallel(jobs or -1, prefer="threads")(map(delayed(shrunk), paths))
    return found.label([*map(dict(zip(paths, small, strict=True)).get, found.images)])[0]


def with_dictionaries(
    extractor: PatchExtractor, found: ImageFolder, folds: list[Fold]
) -> Iterator[Bags]:
    """For each fold, all bags under a dictionary from its own training images.

    The descriptors, which the dictionary does not affect, are computed once.
    """
    with TemporaryDirectory() as scratch:
        extractor.set_params(memory=extractor.memory or scratch)
        for train, _ in folds:
            yield extract(extractor.fit(images_of(found, train)), found)


def images_of(found: ImageFolder, bags: Any) -> list[Path]:
    """Those of the bags at these positions."""
    own, owners = set(outline(found)[0].ids[bags]), found.patients or found.ids
    return [path for path, owner in zip(found.images, owners, strict=True) if owner in own]


def _tuned(extractor: PatchExtractor, args: argparse.Namespace) -> PatchExtractor:
    return extractor.set_params(n_jobs=args.jobs or -1, memory=args.cache and str(args.cache))


def _first_given(args: argparse.Namespace, names: tuple[str, ...]) -> str | None:
    given = (name for name in names if getattr(args, name, None) is not None)
    return next(("--" + name.replace("_", "-") for name in given), None)
