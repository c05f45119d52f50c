"""``--outcome``: what kind of label the bags have, and the model for it."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

from bayesmil.cli.model import given_settings, make_model
from bayesmil.cli.request import source_of_labels

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from bayesmil.bags import Bags

OF_CLASSES = ("classes", "labels")
SURVIVAL_COLUMNS = "time,event"
_OUTCOMES = ("binary", *OF_CLASSES, "share", "count", "continuous", "survival")
_BINARY_ONLY = ("sensitivity", "compare", "transfer_from", "share_mean", "task", "positive")


def add_outcome_arguments(flags: argparse._ActionsContainer) -> None:
    flags.add_argument(
        "--outcome",
        type=str.lower,
        choices=_OUTCOMES,
        help="the kind of label; needed for numbers other than two classes. For labels and "
        "survival, give several columns as --label A,B",
    )
    flags.add_argument(
        "--background",
        metavar="LABEL",
        help="classes: the one that no instance causes (default: any named like normal)",
    )
    flags.add_argument(
        "--pooling",
        type=str.lower,
        choices=("auto", "mean", "softmax"),
        help="continuous, survival: go by the average instance, or the highest (default: auto)",
    )


def check_outcome(args: argparse.Namespace) -> None:
    """Refuse the flags that the outcome, if it is known yet, would ignore."""
    if (outcome := args.outcome) is None:
        return
    idle = [] if outcome == "binary" else [*_BINARY_ONLY]
    idle += ["background"] * (outcome != "classes") + ["scheduler"] * (outcome in OF_CLASSES)
    idle += ["pooling"] * (outcome not in ("continuous", "survival"))
    for name in idle:
        if getattr(args, name, None):
            raise ValueError(f"--{name.replace('_', '-')} does not apply to --outcome {outcome}")
    if outcome not in ("binary", *OF_CLASSES) and args.model not in (None, "mirvm"):
        raise ValueError(f"--model {args.model} does not apply to --outcome {outcome}")
    if outcome != "binary" and len(args.data) > 1:
        raise ValueError("several files are tasks, which need two classes; give one, or --positive")
    if outcome == "survival":
        args.label = args.label or SURVIVAL_COLUMNS


def positive_of(args: argparse.Namespace) -> object:
    """For the readers. Two values are two classes, unless the user says otherwise."""
    from bayesmil.io.labels import AS_WRITTEN

    return args.positive if args.outcome in (None, "binary") else AS_WRITTEN


def settle_outcome(args: argparse.Namespace, source: str, y: NDArray[Any]) -> bool:
    """Set ``args.outcome`` from the labels, and say if they are of two classes."""
    from bayesmil.bags.words import normalise

    columns, count = y.dtype.names, len(set(y.tolist()))
    if args.outcome is None and columns:
        args.outcome = "survival" if set(map(normalise, columns)) == {"time", "event"} else None
        if all(len(set(y[name].tolist())) <= 2 for name in columns):
            args.outcome = "labels"
    elif args.outcome is None and (count <= 2 or not _are_numbers(y)):
        args.outcome = "binary" if count <= 2 else "classes"
    several = args.outcome in ("labels", "survival")
    if columns and not several:
        raise ValueError("several columns of labels need --outcome labels or --outcome survival")
    if several and not columns:
        example = "TIME,EVENT" if args.outcome == "survival" else "A,B,..."
        raise ValueError(f"--outcome {args.outcome} needs several columns, as --label {example}")
    if args.outcome is None:
        raise ValueError(
            f"{source} has {count} different numbers; say what they are with --outcome classes, "
            "share, count or continuous, or choose those to set against the rest with --positive"
        )
    if args.outcome == "binary" and count == 1:
        raise ValueError(f"{source} has only one class; positive and negative bags are needed")
    if args.outcome == "binary" and count > 2:
        raise ValueError(
            f"{source} has {count} classes; choose those to set against the rest with --positive"
        )
    check_outcome(args)
    return bool(args.outcome == "binary")


def outcome_model(args: argparse.Namespace, bags: Bags, y: NDArray[Any]) -> Any:
    """The chosen model, for the settled outcome."""
    from bayesmil.estimators.multiclass import MultiClassMIL
    from bayesmil.estimators.regressor import MILRegressor
    from bayesmil.estimators.survival import MILSurvival

    if args.outcome == "binary":
        return make_model(args, bags)
    if bags.tasks is not None:
        raise ValueError(f"--outcome {args.outcome} has no tasks: --ignore the task column")
    if args.outcome in OF_CLASSES:
        return MultiClassMIL(make_model(args, bags), _background(args, y))
    settings: dict[str, Any] = given_settings(args) | {"pooling": args.pooling or "auto"}
    if args.outcome == "survival":
        return MILSurvival(**settings)
    return MILRegressor(args.outcome, **settings)


def describe_outcome(args: argparse.Namespace, bags: Bags, y: NDArray[Any]) -> None:
    """Check the training labels, and say what was understood."""
    from bayesmil.io.table import naming
    from bayesmil.metrics.outcomes import checked, summary_of_labels

    model = outcome_model(args, bags, y)
    with naming(source_of_labels(args)):
        summary = summary_of_labels(*checked(model, args.outcome, y, bags))
    if args.outcome == "classes":
        summary += f"; background: {'none' if model.background is None else model.background}"
    print(f"  {args.outcome}: {summary}")


def _are_numbers(y: NDArray[Any]) -> bool:
    """Most of them, so that a slip or a per cent sign does not make a class of each number."""
    import pandas as pd

    text = pd.Series(y).astype(str).str.rstrip("% ").str.replace(",", ".")
    return bool(pd.to_numeric(text, errors="coerce").notna().mean() > 0.5)


def _background(args: argparse.Namespace, y: NDArray[Any]) -> Any:
    from bayesmil.bags.covariates import level_keys
    from bayesmil.estimators.class_labels import usual_background

    if args.outcome == "labels":
        return None
    names = sorted(set(y.tolist()))
    if args.background is None:
        return usual_background(names)
    known = dict(zip(level_keys(names), names, strict=True))
    if (key := level_keys([args.background])[0]) not in known:
        raise ValueError(f"--background must be one of {', '.join(map(str, names))}")
    return known[key]
