"""The DATA argument: its flags, reading it, and saying what was understood."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from bayesmil.bags import Bags
    from bayesmil.estimators.mirvm import MIRVM
    from bayesmil.io.columns import Request
    from bayesmil.io.reading import Reading


def add_data_arguments(parser: argparse.ArgumentParser, *, labelled: bool) -> None:
    parser.add_argument("data", type=Path, metavar="DATA", help="CSV file, one row per instance")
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


def read_labelled(args: argparse.Namespace) -> tuple[Bags, NDArray[Any], NDArray[Any]]:
    """Bags, their 0/1 labels, and the user's names for those two classes."""
    from bayesmil.io.reading import read_file

    reading = read_file(args.data, _request(args), positive=args.positive)
    if reading.labels is None:
        raise ValueError(f"{args.data}: found no label column; name it with --label")
    y, classes = reading.labels.y, reading.labels.classes
    if classes is None:
        count = len(set(y.tolist()))
        fault = f"{count} classes; choose one to set against the rest with --positive"
        fault = "only one class; positive and negative bags are needed" if count == 1 else fault
        raise ValueError(f"{args.data}: {reading.columns['label']} has {fault}")
    _describe(args.data, reading)
    print(f"  positive: {classes[1]} ({y.sum()} bags); negative: {classes[0]} ({(y == 0).sum()})")
    return reading.bags, y, classes


def read_for_model(args: argparse.Namespace, model: MIRVM) -> Reading:
    """Bags with the features that `model` was fitted on. Labels are not read."""
    from bayesmil.io.reading import read_file

    names = getattr(model, "feature_names_in_", None)
    request = _request(
        args, n_features=model.n_features_in_, feature_names=None if names is None else list(names)
    )
    reading = read_file(args.data, request, with_labels=False)
    if reading.bags.n_features != model.n_features_in_:
        raise ValueError(
            f"{args.data}: found {reading.bags.n_features} features, "
            f"but the model was fitted on {model.n_features_in_}"
        )
    _describe(args.data, reading)
    return reading


def _request(args: argparse.Namespace, **expected: Any) -> Request:
    from bayesmil.io.columns import Request

    given = {name: getattr(args, name) for name in ("bag", "label", "task", "group", "features")}
    return Request(**given, ignore=args.ignore or (), **expected)


def _describe(path: Path, reading: Reading) -> None:
    bags = reading.bags
    print(f"{path}: {len(bags)} bags, {len(reading.rows)} instances, {bags.n_features} features")
    print("  " + "; ".join(f"{role}: {column}" for role, column in reading.columns.items()))
    if reading.unused:
        more = len(reading.unused) - 10
        print(f"  not used: {', '.join(reading.unused[:10])}" + (more > 0) * f" and {more} more")
