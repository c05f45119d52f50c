"""``bayesmil evaluate``."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

from bayesmil.cli import images
from bayesmil.cli.data import add_data_arguments, read_labelled
from bayesmil.cli.model import add_model_arguments, check_flags, make_model

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from bayesmil.bags import Bags

SUMMARY = "cross-validate a model on labelled bags"
EXAMPLES = (
    "bayesmil evaluate train.csv",
    "bayesmil evaluate train.csv --folds 5 --group patient --prior ard",
    "bayesmil evaluate train.csv --model sccmil",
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
    add_model_arguments(parser, tasks=True)


def run(args: argparse.Namespace) -> None:
    import numpy as np
    import pandas as pd

    from bayesmil.diagnostics.folds import class_proba, in_bag_order, make_folds, map_folds

    check_flags(args)
    found = images.read_images(args) if images.is_folder(args) else None
    if found:
        assert found.y is not None
        bags, y = images.outline(found), found.y
    else:
        bags, y, _ = read_labelled(args)
    model = make_model(args, bags)
    if args.compare and (bags.tasks is None or len(set(bags.tasks)) < 2):
        raise ValueError("--compare needs several tasks: give several files, or --task COLUMN")
    count = _count_folds(bags, y, args)
    folds = make_folds(bags, y, cv=count, random_state=args.seed)
    if bags.tasks is not None:
        for train, _ in folds:
            if len(unseen := np.setdiff1d(bags.tasks, bags.tasks[train])):
                raise ValueError(
                    f"cannot cross-validate task '{unseen[0]}', as all its bags fall in one fold"
                )
    if found and args.image_features == "rnfl":
        if args.compare:
            raise ValueError("--compare needs features that are not learned, unlike those of rnfl")
        parts = images.proba_with_dictionaries(images.make_extractor(args), model, found, folds)
    else:
        bags = images.extract(images.make_extractor(args), found) if found else bags
        parts = map_folds(class_proba, model, bags, y, folds)
    probability = in_bag_order(parts, folds)[:, 1]

    grouped = "" if bags.groups is None else ", each group within one fold"
    print(f"\n{len(folds)}-fold cross-validation, held-out predictions pooled{grouped}")
    for name, score in _scores(y, probability).items():
        print(f"  {name:<10}{score:.3f}")
    if bags.tasks is not None:
        members = {task: bags.tasks == task for task in np.unique(bags.tasks)}
        rows = [{"bags": m.sum(), **_scores(y[m], probability[m])} for m in members.values()]
        print("\nBy task")
        print(
            pd.DataFrame(rows, list(members)).to_string(
                float_format="{:.3f}".format, na_rep="one class"
            )
        )
    if args.loss == "margin":
        print("\nThe margin loss gives uncalibrated probabilities, which the log loss reflects.")
    if args.compare:
        _print_comparison(model, bags, y, count, args.seed)


def _scores(y: NDArray[Any], probability: NDArray[Any]) -> dict[str, float]:
    from sklearn.metrics import accuracy_score, log_loss, roc_auc_score

    return {
        "bag AUC": roc_auc_score(y, probability) if y.min() < y.max() else float("nan"),
        "log loss": log_loss(y, probability, labels=[0, 1]),
        "accuracy": accuracy_score(y, probability > 0.5),
    }


def _print_comparison(model: Any, bags: Bags, y: NDArray[Any], count: int, seed: int) -> None:
    from bayesmil.diagnostics import compare_transfer

    table = compare_transfer(model, bags, y, cv=count, prob=0.95, random_state=seed)
    shown = table[["verdict"]].copy()
    for score, name in {"auc": "AUC gain", "log_loss": "log loss gain"}.items():
        gains = table.filter(like=f"{score}_gain").dropna()
        cells = {
            task: "{:+.3f} ({:+.3f} to {:+.3f})".format(*row) for task, row in gains.iterrows()
        }
        shown[name] = [cells.get(task, "") for task in table.index]
    print("\nTogether against alone, with 95% intervals; a positive gain favours together")
    print(shown.rename_axis(None).to_string())


def _count_folds(bags: Bags, y: NDArray[Any], args: argparse.Namespace) -> int:
    from bayesmil.diagnostics.folds import fold_units

    most = min(len(set(fold_units(bags)[y == label])) for label in (0, 1))
    unit = "bag" if bags.groups is None else "group"
    counted = f"the smaller class has {most} {unit}{'s' * (most != 1)}"
    if most < 2:
        raise ValueError(f"{', '.join(map(str, args.data))}: cannot cross-validate, as {counted}")
    count = min(_FOLDS, most) if args.folds is None else args.folds
    if not 2 <= count <= most:
        raise ValueError(f"--folds must be from 2 to {most}, as {counted}")
    return count
