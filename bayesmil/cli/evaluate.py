"""``bayesmil evaluate``."""

from __future__ import annotations

import argparse
import json
import sys
import warnings
from collections.abc import Iterable
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayesmil.cli import images, outcome_scores, scores, splits
from bayesmil.cli.covariates import proba_from_covariates
from bayesmil.cli.data import add_data_arguments, input_paths, read_labelled
from bayesmil.cli.model import add_model_arguments, check_flags
from bayesmil.cli.outcome import check_outcome, outcome_model
from bayesmil.cli.output import HELD_OUT, print_caveats, write_tables
from bayesmil.cli.threshold import add_interval_argument, add_sensitivity_argument, choose_threshold
from bayesmil.io.outputs import check_outputs

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import NDArray

    from bayesmil.bags import Bags
    from bayesmil.estimators.folds import Fold

SUMMARY = "cross-validate a model on labelled bags"
EXAMPLES = (
    "bayesmil evaluate train.csv",
    "bayesmil evaluate train.csv --folds 5 --group patient --prior ard",
    "bayesmil evaluate train.csv --model auto --json > scores.json",
    "bayesmil evaluate photos --labels labels.csv --folds 5",
    "bayesmil evaluate train.csv --covariates age --hold-out site --sensitivity 0.95",
    "bayesmil evaluate train.csv --label tumour_share --outcome share",
    "bayesmil evaluate north.csv south.csv --compare",
)


def configure(parser: argparse.ArgumentParser) -> None:
    add_data_arguments(parser, labelled=True)
    parser.add_argument(
        "--folds",
        type=int,
        metavar="N",
        help=f"number of folds (default: {splits.FOLDS}, or as many as the smaller class allows)",
    )
    parser.add_argument(
        "--hold-out",
        metavar="COLUMN",
        help="make a fold of each value of this column, such as site",
    )
    parser.add_argument(
        "--predictions", type=Path, metavar="CSV", help="write each bag's held-out prediction"
    )
    add_sensitivity_argument(parser)
    add_interval_argument(parser)
    parser.add_argument(
        "--compare", action="store_true", help="also fit each task alone, and say if transfer helps"
    )
    parser.add_argument(
        "--json", action="store_true", help="print JSON, and all else on standard error"
    )
    add_model_arguments(parser, tasks=True)


def run(args: argparse.Namespace) -> None:
    with redirect_stdout(sys.stderr if args.json else sys.stdout):
        _check(args)
        model, result = _evaluate(args)
        if not args.json:
            (scores if args.outcome == "binary" else outcome_scores).print_result(result)
        print_caveats(model)
        if args.predictions:
            print(f"\nWrote the held-out predictions to {args.predictions}")
    if args.json:
        print(json.dumps(result, indent=2, allow_nan=False))


def _check(args: argparse.Namespace) -> None:
    check_flags(args)
    check_outcome(args)
    check_outputs(
        {HELD_OUT: args.predictions}, inputs=input_paths(args) if args.predictions else []
    )
    if args.hold_out is not None and (args.folds is not None or args.compare):
        raise ValueError("--hold-out sets the folds, so leave out --folds and --compare")
    if args.compare and args.image_features == "rnfl":
        raise ValueError("--compare needs features that are not learned, unlike those of rnfl")


def _evaluate(args: argparse.Namespace) -> tuple[Any, dict[str, Any]]:
    """The unfitted model, and its results in the form that ``--json`` prints."""
    found = images.read_images(args) if images.is_folder(args) else None
    bags, y, classes = (*images.outline(found), found.classes) if found else read_labelled(args)
    model = outcome_model(args, bags, y)
    if args.compare and (bags.tasks is None or len(set(bags.tasks)) < 2):
        raise ValueError("--compare needs several tasks: give several files, or --task COLUMN")
    sites = None if args.hold_out is None else splits.sites_of(bags, args)
    units = splits.units_of(images.thumbnails(found, args.jobs) if found else bags)
    bags._units = units
    folds = splits.folds_of(model, bags, y, sites, args)
    if found and args.image_features == "rnfl":
        by_fold = images.with_dictionaries(images.make_extractor(args), found, folds)
    else:
        bags = images.extract(images.make_extractor(args), found) if found else bags
        by_fold = iter([bags] * len(folds))
    by_fold = (splits.for_fitting(own, units, args) for own in by_fold)
    bags = splits.for_fitting(bags, units, args)
    grouped = bags.groups is not None or len(set(units)) < len(bags)
    result = {
        "model": type(model).__name__,
        "outcome": args.outcome,
        "folds": len(folds),
        "seed": args.seed,
        "groups": len(set(units)) if grouped else None,
        "interval": args.interval,
        "hold_out": args.hold_out,
    }
    if classes is None:
        held = outcome_scores.held_out(model, by_fold, y, folds, args.interval)
        return model, result | outcome_scores.results(model, bags, y, held, folds, sites, args)
    held = _held_out(model, by_fold, y, folds, args)
    return model, result | _of_two_classes(model, bags, y, classes, held, folds, sites, args)


def _of_two_classes(
    model: Any,
    bags: Bags,
    y: NDArray[Any],
    classes: NDArray[Any],
    held: pd.DataFrame,
    folds: list[Fold],
    sites: Any,
    args: argparse.Namespace,
) -> dict[str, Any]:
    from bayesmil.diagnostics import compare_transfer

    comparison = {}
    if args.compare:
        options: dict[str, Any] = {
            "cv": splits.count_folds(bags, y, args),
            "prob": scores.COMPARISON_INTERVAL,
        }
        comparison = scores.gains(
            compare_transfer(model, bags, y, random_state=args.seed, **options)
        )
    if bags.covariates is not None:
        held["covariates_alone"] = proba_from_covariates(bags, y, folds, args.seed)
    if args.predictions:
        table = _predictions(bags, classes[y], classes, held, sites)
        write_tables({HELD_OUT: (args.predictions, [table])})
    return {
        "classes": {"negative": str(classes[0]), "positive": str(classes[1])},
        **scores.held_out_scores(bags, y, held, sites, args),
        "comparison": comparison,
        "sensitivity_wanted": args.sensitivity,
        "thresholds": held.groupby("fold")["threshold"].first().tolist(),
    }


def _held_out(
    model: Any,
    by_fold: Iterable[Bags],
    y: NDArray[Any],
    folds: list[Fold],
    args: argparse.Namespace,
) -> pd.DataFrame:
    """Each bag's `fold`, its `probability`, and the `threshold` from that fold's training bags."""
    import pandas as pd
    from sklearn.base import clone

    from bayesmil.runtime import progress_bar

    parts = []
    with progress_bar(True, "Cross-validating", len(folds), "fold") as bar:
        for k, (bags, (train, test)) in enumerate(zip(by_fold, folds, strict=True)):
            fitted, threshold = clone(model).fit(bags[train], y[train]), 0.5
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", scores.UNSEEN_LEVEL)
                proba = fitted.predict_proba(bags[test])[:, 1]
            if args.sensitivity is not None:
                threshold = choose_threshold(model, bags[train], y[train], args, progress=False)
            columns = {"fold": k + 1, "probability": proba, "threshold": threshold}
            parts.append(pd.DataFrame(columns, index=test))
            bar.update()
    return pd.concat(parts).sort_index()


def _predictions(
    bags: Bags, labels: NDArray[Any], classes: NDArray[Any], held: pd.DataFrame, sites: Any
) -> pd.DataFrame:
    from bayesmil.estimators.tables import unit_table

    called = classes[(held["probability"] > held["threshold"]).to_numpy(dtype=int)]
    known = {"group": bags.groups, "held_out": sites, "label": labels, "prediction": called}
    table = unit_table(bags, "bag").assign(**{k: v for k, v in known.items() if v is not None})
    return table.join(held)
