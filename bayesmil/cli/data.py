"""The DATA argument: its flags, reading it, and saying what was understood."""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesmil.bags import Bags
from bayesmil.bags.container import align, one_encoder
from bayesmil.cli.classes import describe_classes, match_classes, shared_classes
from bayesmil.cli.covariates import describe_covariates
from bayesmil.cli.outcome import describe_outcome, positive_of, settle_outcome
from bayesmil.cli.request import check_groups, column_request, source_of_labels
from bayesmil.cli.slides import is_slides, open_slides, slide_paths
from bayesmil.cli.tasks import check_stems
from bayesmil.io.labels import AS_WRITTEN, Labels, encode_labels
from bayesmil.io.reading import Reading, read_file


def input_paths(args: argparse.Namespace) -> list[Path]:
    """Every file that the arguments name for reading."""
    named = (getattr(args, name, None) for name in ("model", "transfer_from"))
    models = [path for path in named if isinstance(path, Path)]
    split = Path(getattr(args, "split", None) or args.data[0])
    splits = [*split.glob("*.*")] if split != args.data[0] else []
    return [*args.data, *slide_paths(args), *args.labels, *models, split, *splits]


def read_labelled(
    args: argparse.Namespace, model: Any = None
) -> tuple[Bags, NDArray[Any], NDArray[Any] | None]:
    """Bags, their 0/1 labels, and the user's names for those two classes.

    It settles ``args.outcome``. Unless that is binary, the labels are as written and have no names.
    Several files become tasks. With a `model`, the features are those that it was fitted on.
    """

    def read_labels(path: Path, positive: object) -> Labels | None:
        return read_table(path, args, model, positive=positive).labels

    if is_slides(args):
        return _read_labelled_slides(args, model)
    check_stems(args.data)
    several = len(args.data) > 1
    readings = {path: _read_for_training(path, args, model) for path in args.data}
    if not several and positive_of(args) is AS_WRITTEN:
        reading, labels = readings[args.data[0]]
        describe_table(args.data[0], reading, args)
        describe_outcome(args, reading.bags, labels.y)
        return reading.bags, labels.y, None
    classes = shared_classes({path: labels for path, (_, labels) in readings.items()})
    tasks = {}
    for path, (reading, labels) in readings.items():
        if several and reading.bags.tasks is not None:
            raise ValueError(
                f"{path} has tasks in {reading.columns['task']}, but each of several files is one "
                "task; give one file, or leave the column out with --ignore"
            )
        one_class = labels.classes is None
        y = match_classes(path, partial(read_labels, path), classes) if one_class else labels.y
        assert y is not None
        describe_table(path, reading, args)
        describe_classes(y, classes)
        tasks[path.stem] = reading.bags, y
    bags, y = Bags.from_tasks(tasks) if several else tasks[args.data[0].stem]
    if bags.tasks is not None:
        print(f"Tasks: {', '.join(np.unique(bags.tasks))}")
    return bags, y, classes


def read_table(
    path: Path,
    args: argparse.Namespace,
    model: Any,
    *,
    positive: object = None,
    with_labels: bool = True,
) -> Reading:
    """One file, under the column flags. With a `model`, it must have that model's features."""
    reading = read_file(
        path,
        column_request(args, model),
        labels=args.labels,
        sheet=args.sheet,
        positive=positive,
        with_labels=with_labels,
    )
    names = getattr(model, "feature_names_in_", None)
    one_encoder({"the model": getattr(model, "_encoder", None), str(path): reading.bags.encoder})
    reading = replace(reading, bags=align(reading.bags, names, str(path)))
    if model is not None and reading.bags.n_features != model.n_features_in_:
        raise ValueError(
            f"{path}: found {reading.bags.n_features} features, "
            f"but the model was fitted on {model.n_features_in_}"
        )
    return reading


def describe_table(path: Path, reading: Reading, args: argparse.Namespace) -> None:
    bags = reading.bags
    print(f"{path}: {len(bags)} bags, {len(reading.rows)} instances, {bags.n_features} features")
    print("  " + "; ".join(f"{role}: {column}" for role, column in reading.columns.items()))
    describe_covariates(bags, args)
    if reading.unused:
        more = len(reading.unused) - 10
        print(f"  not used: {', '.join(reading.unused[:10])}" + (more > 0) * f" and {more} more")


def _read_labelled_slides(
    args: argparse.Namespace, model: Any
) -> tuple[Bags, NDArray[Any], NDArray[Any] | None]:
    found = open_slides(args, model, with_labels=True)
    if found.labels is None:
        raise ValueError(
            f"{args.data[0]}: slides need a table of labels; give it as --labels, or put each "
            "class in a subfolder"
        )
    check_groups(args, args.data[0], found.doubt)
    labels = encode_labels(found.labels, positive_of(args))
    if not settle_outcome(args, source_of_labels(args), labels.y):
        describe_outcome(args, found.bags, labels.y)
        return found.bags, labels.y, None
    assert labels.classes is not None
    describe_classes(labels.y, labels.classes, "patients" if found.bags.slides else "bags")
    if found.bags.tasks is not None:
        print(f"Tasks: {', '.join(sorted(set(found.bags.tasks)))}")
    return found.bags, labels.y, labels.classes


def _read_for_training(path: Path, args: argparse.Namespace, model: Any) -> tuple[Reading, Labels]:
    """A file with labels, which may be of one class only if it is among several."""
    several = len(args.data) > 1
    try:
        reading = read_table(path, args, model, positive=positive_of(args))
    except ValueError:
        if args.positive is None or not several:
            raise
        reading = read_table(path, args, model)  # It may hold only negative bags.
        if reading.labels is None or len(set(reading.labels.y.tolist())) > 1:
            raise
    if reading.labels is None:
        raise ValueError(
            f"{path}: found no label column; name it with --label, or give a file as --labels"
        )
    check_groups(args, path, reading.doubt)
    if not several or len(set(reading.labels.y.tolist())) > 1:
        source = f"{path}: {reading.columns.get('label', 'the file')}"
        settle_outcome(args, source, reading.labels.y)
    return reading, reading.labels
