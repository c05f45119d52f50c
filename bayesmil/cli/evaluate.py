"""``bayesmil evaluate``."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

from bayesmil.cli.data import add_data_arguments, read_labelled
from bayesmil.cli.model import add_model_arguments, make_model

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from bayesmil.bags import Bags

SUMMARY = "cross-validate a model on labelled bags"
EXAMPLES = (
    "bayesmil evaluate train.csv",
    "bayesmil evaluate train.csv --folds 5 --group patient --prior ard",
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
    add_model_arguments(parser)


def run(args: argparse.Namespace) -> None:
    import numpy as np
    from sklearn.metrics import accuracy_score, log_loss, roc_auc_score
    from tqdm import tqdm

    bags, y, _ = read_labelled(args)
    folds = _split(bags, y, args)
    probability = np.empty(len(y))
    for train, test in tqdm(folds, desc="Folds", unit="fold", leave=False, disable=None):
        model = make_model(args).fit(bags[train], y[train])
        probability[test] = model.predict_proba(bags[test])[:, 1]

    grouped = "" if bags.groups is None else ", each group within one fold"
    print(f"\n{len(folds)}-fold cross-validation, held-out predictions pooled{grouped}")
    print(f"  bag AUC   {roc_auc_score(y, probability):.3f}")
    print(f"  log loss  {log_loss(y, probability):.3f}")
    print(f"  accuracy  {accuracy_score(y, probability > 0.5):.3f}")


def _split(bags: Bags, y: NDArray[Any], args: argparse.Namespace) -> list[tuple[Any, Any]]:
    import numpy as np
    from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

    grouped = bags.groups is not None
    units = np.arange(len(y)) if bags.groups is None else bags.groups
    most = min(len(set(units[y == label])) for label in (0, 1))
    counted = f"the smaller class has {most} {'group' if grouped else 'bag'}{'s' * (most != 1)}"
    if most < 2:
        raise ValueError(f"{args.data}: cannot cross-validate, as {counted}")
    count = min(_FOLDS, most) if args.folds is None else args.folds
    if not 2 <= count <= most:
        raise ValueError(f"--folds must be from 2 to {most}, as {counted}")
    splitter = StratifiedGroupKFold if grouped else StratifiedKFold
    return list(splitter(count, shuffle=True, random_state=args.seed).split(y, y, bags.groups))
