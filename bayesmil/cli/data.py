"""The DATA argument: its flags, reading it, and saying what was understood."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayesmil.cli.images import add_image_arguments
from bayesmil.cli.tasks import check_stems, only_class, shared_classes, with_model_tasks

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from bayesmil.bags import Bags
    from bayesmil.estimators.base import BagClassifier
    from bayesmil.io.columns import Request
    from bayesmil.io.reading import Reading


def add_data_arguments(parser: argparse.ArgumentParser, *, labelled: bool) -> None:
    parser.add_argument(
        "data",
        type=Path,
        nargs="+",
        metavar="DATA",
        help="folder of images, or CSV file with one row per instance; "
        "several files are tasks, named by their stems",
    )
    flags = parser.add_argument_group(
        "columns", "Needed only if the file is ambiguous. Give names, or numbers from 1."
    )
    for role, meaning in {
        "bag": "bag ids",
        "label": "bag labels",
        "task": "each bag's task",
        "group": "each bag's group, such as its patient",
    }.items():
        flags.add_argument(f"--{role}", metavar="COLUMN", help=meaning)
    for role, meaning in {"features": "use only these", "ignore": "leave these out"}.items():
        flags.add_argument(
            f"--{role}",
            type=lambda text: text.split(","),
            action="extend",
            metavar="A,B,...",
            help=meaning,
        )
    if labelled:
        flags.add_argument(
            "--positive", metavar="LABEL", help="the class that a single instance can cause"
        )
    add_image_arguments(parser, labelled=labelled)


def read_labelled(
    args: argparse.Namespace, model: BagClassifier | None = None
) -> tuple[Bags, NDArray[Any], NDArray[Any]]:
    """Bags, their 0/1 labels, and the user's names for those two classes.

    Several files become tasks. With a `model`, the features are those that it was fitted on.
    """
    import numpy as np

    from bayesmil.bags import Bags

    check_stems(args.data)
    request, several = _request(args, model), len(args.data) > 1
    readings = {path: _read_labels(path, request, args.positive, several) for path in args.data}
    classes = shared_classes(readings)
    tasks = {}
    for path, reading in readings.items():
        assert reading.labels is not None
        _check_width(path, reading.bags, model)
        if several and reading.bags.tasks is not None:
            raise ValueError(
                f"{path} has tasks in {reading.columns['task']}, but each of several files is one "
                "task; give one file, or leave the column out with --ignore"
            )
        y = reading.labels.y
        if reading.labels.classes is None:
            y = np.full(len(y), only_class(path, request, classes))
        _describe(path, reading)
        print(
            f"  positive: {classes[1]} ({y.sum()} bags); negative: {classes[0]} ({(y == 0).sum()})"
        )
        tasks[path.stem] = reading.bags, y
    bags, y = Bags.from_tasks(tasks) if several else tasks[args.data[0].stem]
    if bags.tasks is not None:
        print(f"Tasks: {', '.join(np.unique(bags.tasks))}")
    return bags, y, classes


def read_for_model(args: argparse.Namespace, model: BagClassifier) -> tuple[Bags, NDArray[Any]]:
    """Bags with the features and tasks of `model`, and each instance's row. Labels are not read."""
    import numpy as np

    from bayesmil.bags import Bags
    from bayesmil.io.reading import read_file

    check_stems(args.data)
    if len(args.data) > 1 and (args.as_task is not None or not hasattr(model, "tasks_")):
        cause = "the model has no tasks" if args.as_task is None else "--as-task names only one"
        raise ValueError(f"several files are several tasks, but {cause}; give one file at a time")
    parts, rows = {}, []
    for path in args.data:
        reading = read_file(path, _request(args, model), with_labels=False)
        _check_width(path, reading.bags, model)
        _describe(path, reading)
        bags = with_model_tasks(path, reading.bags, model, args.as_task)
        parts[path.stem] = bags, bags.tasks
        rows.append(reading.rows)
    if len(parts) > 1:
        # The tasks ride in the place of labels, since a file's own column outranks its stem.
        joined, tasks = Bags.from_tasks({k: (b, np.asarray(t)) for k, (b, t) in parts.items()})
        bags = Bags(joined, tasks=tasks)
    return bags, np.concatenate(rows)


def _read_labels(path: Path, request: Request, positive: str | None, several: bool) -> Reading:
    """A file with two classes; or with one, if it is among several."""
    from bayesmil.io.reading import read_file

    try:
        reading = read_file(path, request, positive=positive)
    except ValueError:
        if positive is None or not several:
            raise
        reading = read_file(path, request)  # It may hold only negative bags.
        if reading.labels is None or len(set(reading.labels.y.tolist())) > 1:
            raise
    if reading.labels is None:
        raise ValueError(f"{path}: found no label column; name it with --label")
    count = len(set(reading.labels.y.tolist()))
    if count > 2 or (count == 1 and not several):
        fault = f"{count} classes; choose one to set against the rest with --positive"
        fault = "only one class; positive and negative bags are needed" if count == 1 else fault
        raise ValueError(f"{path}: {reading.columns['label']} has {fault}")
    return reading


def _check_width(path: Path, bags: Bags, model: BagClassifier | None) -> None:
    if model is not None and bags.n_features != model.n_features_in_:
        raise ValueError(
            f"{path}: found {bags.n_features} features, "
            f"but the model was fitted on {model.n_features_in_}"
        )


def _request(args: argparse.Namespace, model: BagClassifier | None) -> Request:
    from bayesmil.io.columns import Request

    given = {name: getattr(args, name) for name in ("bag", "label", "task", "group", "features")}
    names = getattr(model, "feature_names_in_", None)
    return Request(
        **given,
        ignore=args.ignore or (),
        n_features=None if model is None else model.n_features_in_,
        feature_names=None if names is None else list(names),
    )


def _describe(path: Path, reading: Reading) -> None:
    bags = reading.bags
    print(f"{path}: {len(bags)} bags, {len(reading.rows)} instances, {bags.n_features} features")
    print("  " + "; ".join(f"{role}: {column}" for role, column in reading.columns.items()))
    if reading.unused:
        more = len(reading.unused) - 10
        print(f"  not used: {', '.join(reading.unused[:10])}" + (more > 0) * f" and {more} more")
