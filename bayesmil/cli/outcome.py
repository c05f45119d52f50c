"""``--outcome``: what kind of label the bags have, and the model for it."""

import argparse
from typing import Any

from numpy.typing import NDArray

import bayesmil
from bayesmil.bags import Bags
from bayesmil.bags.covariates import level_keys
from bayesmil.bags.words import normalise
from bayesmil.cli.model import given_settings, make_model
from bayesmil.cli.request import source_of_labels
from bayesmil.io.labels import AS_WRITTEN
from bayesmil.io.table import naming
from bayesmil.outcomes import NAMES, kind_of
from bayesmil.outcomes.kinds.classes import usual_background

_OF_SOME = (
    *("sensitivity", "compare", "share_mean", "task", "positive"),
    *("background", "scheduler", "pooling", "baseline", "strata", "event"),
)
"""The flags that apply only to the outcomes that list them."""


def check_outcome(args: argparse.Namespace) -> None:
    """Refuse the flags that the outcome, if it is known yet, would ignore."""
    if args.outcome is None:
        return
    outcome, other = kind_of(args.outcome)(), f"does not apply to --outcome {args.outcome}"
    for name in _OF_SOME:
        if getattr(args, name, None) and name not in outcome.flags:
            raise ValueError(f"--{name.replace('_', '-')} {other}")
    if getattr(args, "by", None) and not outcome.has_positive:
        raise ValueError(f"--by {other}")
    for name in ("focus", "smoothing"):
        if getattr(args, name) is not None and "model" not in outcome.flags:
            raise ValueError(f"--{name} {other}")
    if "model" not in outcome.flags and args.model not in (None, "mirvm"):
        raise ValueError(f"--model {args.model} {other}")
    if "task" not in outcome.flags and len(args.data) > 1:
        raise ValueError("several files are tasks, which need two classes; give one, or --positive")
    args.label = args.label or ",".join(outcome.usual_columns) or None


def positive_of(args: argparse.Namespace) -> object:
    """For the readers. Two values are two classes, unless the user says otherwise."""
    if args.positive is None and "successor" in args:  # That model knows which class is which.
        return AS_WRITTEN
    return (
        args.positive if args.outcome is None or kind_of(args.outcome).has_positive else AS_WRITTEN
    )


def settle_outcome(args: argparse.Namespace, source: str, y: NDArray[Any]) -> bool:
    """Set ``args.outcome`` from the labels, and say if they are of two classes."""
    args.outcome = args.outcome or next((name for name in NAMES if kind_of(name).suits(y)), None)
    kind, count = args.outcome and kind_of(args.outcome), len(set(y.tolist()))
    if y.dtype.names and not (kind and kind.has_columns):
        raise ValueError("several columns of labels need --outcome labels or --outcome survival")
    if kind is None:
        raise ValueError(
            f"{source} has {count} different numbers; say what they are with --outcome classes, "
            "ordinal, share, count or continuous, or choose those to set against the rest with "
            "--positive. If one stands for a missing label, name it with --missing"
        )
    if kind.has_columns and not y.dtype.names:
        example = ",".join(kind().usual_columns).upper() or "A,B,..."
        raise ValueError(f"--outcome {args.outcome} needs several columns, as --label {example}")
    if "successor" in args and positive_of(args) is AS_WRITTEN:
        return False
    if kind.has_positive and count == 1:
        raise ValueError(f"{source} has only one class; positive and negative bags are needed")
    if kind.has_positive and count > 2:
        raise ValueError(
            f"{source} has {count} classes; choose those to set against the rest with --positive"
        )
    check_outcome(args)
    return kind.has_positive


def held_class(args: argparse.Namespace) -> dict[str, int]:
    """Either flag is about one class, which the labels then have as 1."""
    return {"positive": 1} if args.positive or args.sensitivity else {}


def outcome_model(args: argparse.Namespace, bags: Bags, y: NDArray[Any]) -> Any:
    """The chosen model, for the settled outcome."""
    if getattr(args, "successor", None) is not None:
        return args.successor
    if (kind := kind_of(args.outcome)).estimator is None:
        return make_model(args, bags).set_params(**held_class(args))
    if bags.tasks is not None:
        raise ValueError(f"--outcome {args.outcome} has no tasks: --ignore the task column")
    model = getattr(bayesmil, kind.estimator)()
    if "model" in kind.flags:
        background = _background(args, y) if "background" in kind.flags else None
        return model.set_params(estimator=make_model(args, bags), background=background)
    settings = given_settings(args) | {"pooling": args.pooling or "auto", "outcome": args.outcome}
    settings["baseline"] = args.baseline or "auto"
    if args.strata is not None:
        names = [] if bags.covariates is None else bags.covariates.columns
        settings["strata"] = next(
            (k for k in names if normalise(k) == normalise(args.strata)), args.strata
        )
    return model.set_params(**{k: v for k, v in settings.items() if k in model.get_params()})


def describe_outcome(args: argparse.Namespace, bags: Bags, y: NDArray[Any]) -> None:
    """Check the training labels, and say what was understood."""
    with naming(source_of_labels(args)):
        outcome = outcome_model(args, bags, y)._learned(y, bags)[0]
        summary = outcome.understood(y, bags, args.event)
    if "background" in outcome.flags:
        summary += f"; background: {'none' if outcome.background is None else outcome.background}"
    print(f"  {args.outcome}: {summary}")


def _background(args: argparse.Namespace, y: NDArray[Any]) -> Any:
    names = sorted(set(y.tolist()))
    if args.background is None:
        return usual_background(names)
    known = dict(zip(level_keys(names), names, strict=True))
    if (key := level_keys([args.background])[0]) not in known:
        raise ValueError(f"--background must be one of {', '.join(map(str, names))}")
    return known[key]
