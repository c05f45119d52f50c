"""``bayesmil evaluate``."""

from __future__ import annotations

import argparse
import json
import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Any

from bayesmil.cli import images, scores
from bayesmil.cli.data import add_data_arguments, read_labelled
from bayesmil.cli.model import add_model_arguments, check_flags, make_model
from bayesmil.cli.output import print_caveats

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from bayesmil.bags import Bags
    from bayesmil.estimators.folds import Fold

SUMMARY = "cross-validate a model on labelled bags"
EXAMPLES = (
    "bayesmil evaluate train.csv",
    "bayesmil evaluate train.csv --folds 5 --group patient --prior ard",
    "bayesmil evaluate train.csv --model auto --json > scores.json",
    "bayesmil evaluate photos --labels labels.csv --folds 5",
    "bayesmil evaluate north.csv south.csv --compare",
)
_FOLDS = 10


def configure(parser: argparse.ArgumentParser) -> None:
    add_data_arguments(parser, labelled=True)
    parser.add_argument(
        "--folds",
        type=int,
        metavar="N",
        help=f"number of folds (default: {_FOLDS}, or as many as the smaller class allows)",
    )
    parser.add_argument(
        "--compare", action="store_true", help="also fit each task alone, and say if transfer helps"
    )
    parser.add_argument(
        "--json", action="store_true", help="print JSON, and all else on standard error"
    )
    add_model_arguments(parser, tasks=True)


def run(args: argparse.Namespace) -> None:
    with redirect_stdout(sys.stderr if args.json else sys.stdout):
        model, result = _evaluate(args)
        if not args.json:
            scores.print_result(result)
        print_caveats(model)
    if args.json:
        print(json.dumps(result, indent=2, allow_nan=False))


def _evaluate(args: argparse.Namespace) -> tuple[Any, dict[str, Any]]:
    """The unfitted model, and its results in the form that ``--json`` prints."""
    from bayesmil.diagnostics import compare_transfer
    from bayesmil.diagnostics.folds import class_proba, in_bag_order, map_folds

    check_flags(args)
    found = images.read_images(args) if images.is_folder(args) else None
    if found:
        assert found.y is not None
        assert found.classes is not None
        bags, y, classes = images.outline(found), found.y, found.classes
    else:
        bags, y, classes = read_labelled(args)
    model: Any = make_model(args, bags)
    if args.compare and (bags.tasks is None or len(set(bags.tasks)) < 2):
        raise ValueError("--compare needs several tasks: give several files, or --task COLUMN")
    count = _count_folds(bags, y, args)
    folds = _make_folds(bags, y, count, args.seed)
    if found and args.image_features == "rnfl":
        if args.compare:
            raise ValueError("--compare needs features that are not learned, unlike those of rnfl")
        parts = images.proba_with_dictionaries(images.make_extractor(args), model, found, folds)
    else:
        bags = images.extract(images.make_extractor(args), found) if found else bags
        parts = map_folds(class_proba, model, bags, y, folds)
    comparison = {}
    if args.compare:
        prob = scores.COMPARISON_INTERVAL
        table = compare_transfer(model, bags, y, cv=count, prob=prob, random_state=args.seed)
        comparison = scores.gains(table)
    return model, {
        "model": type(model).__name__,
        "classes": {"negative": str(classes[0]), "positive": str(classes[1])},
        "folds": len(folds),
        "seed": args.seed,
        "groups": None if bags.groups is None else len(set(bags.groups)),
        "interval": scores.INTERVAL,
        **scores.held_out_scores(bags, y, in_bag_order(parts, folds)[:, 1], args.seed),
        "comparison": comparison,
    }


def _make_folds(bags: Bags, y: NDArray[Any], count: int, seed: int) -> list[Fold]:
    import numpy as np

    from bayesmil.estimators.folds import make_folds

    folds = make_folds(bags, y, cv=count, random_state=seed)
    if bags.tasks is not None:
        for train, _ in folds:
            if len(unseen := np.setdiff1d(bags.tasks, bags.tasks[train])):
                raise ValueError(
                    f"cannot cross-validate task '{unseen[0]}', as all its bags fall in one fold"
                )
    return folds


def _count_folds(bags: Bags, y: NDArray[Any], args: argparse.Namespace) -> int:
    from bayesmil.estimators.folds import fold_units

    most = min(len(set(fold_units(bags)[y == label])) for label in (0, 1))
    unit = "bag" if bags.groups is None else "group"
    counted = f"the smaller class has {most} {unit}{'s' * (most != 1)}"
    if most < 2:
        raise ValueError(f"{', '.join(map(str, args.data))}: cannot cross-validate, as {counted}")
    count = min(_FOLDS, most) if args.folds is None else args.folds
    if not 2 <= count <= most:
        raise ValueError(f"--folds must be from 2 to {most}, as {counted}")
    return count
