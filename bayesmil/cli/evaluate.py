"""``bayesmil evaluate``."""

import argparse
import json
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import clone

from bayesmil.bags import Bags
from bayesmil.bags.fields import take
from bayesmil.bags.matrices import listing
from bayesmil.cli import images, scores, splits
from bayesmil.cli.data import input_paths, read_labelled
from bayesmil.cli.model import check_flags
from bayesmil.cli.outcome import check_outcome, outcome_model
from bayesmil.cli.output import HELD_OUT, bag_table, print_caveats, write_tables
from bayesmil.cli.source import in_its_terms, open_source
from bayesmil.data.units import fold_units
from bayesmil.diagnostics import compare_transfer
from bayesmil.diagnostics.baselines import COVARIATES, bag_means, baselines
from bayesmil.estimators.decision import Decision
from bayesmil.estimators.folds import Fold
from bayesmil.estimators.held_out import cross_predict
from bayesmil.estimators.recognition import seen_in_training
from bayesmil.io.outputs import check_outputs
from bayesmil.io.splits import Split
from bayesmil.outcomes.scores import Predicted, as_plain, columns_of, judged, key_of, lead
from bayesmil.runtime import quietly


def run(args: argparse.Namespace) -> None:
    with redirect_stdout(sys.stderr if args.json else sys.stdout):
        model, outcome, result = _evaluate(args, *_checked(args))
        if not args.json:
            scores.print_result(result, outcome)
        print_caveats(model)
        if args.predictions:
            print(f"\nWrote the held-out predictions to {args.predictions}")
    if args.json:
        print(json.dumps(result, indent=2, allow_nan=False))


def _checked(args: argparse.Namespace) -> tuple[Any, Any]:
    """The extractor and the model of ``--from``, if any."""
    check_flags(args)
    source = open_source(args)
    check_outcome(args)
    check_outputs(
        {HELD_OUT: args.predictions}, inputs=input_paths(args) if args.predictions else []
    )
    for flag, other in (("hold_out", args.split), ("split", None)):
        if getattr(args, flag) is not None and (args.folds is not None or args.compare or other):
            flags = "--split, " * bool(other) + "--folds and --compare"
            raise ValueError(f"--{flag.replace('_', '-')} sets the folds, so leave out {flags}")
    if args.compare and args.image_features == "rnfl":
        raise ValueError("--compare needs features that are not learned, unlike those of rnfl")
    return source


def _evaluate(
    args: argparse.Namespace, extractor: Any, source: Any
) -> tuple[Any, Any, dict[str, Any]]:
    """The unfitted model, its outcome, and its results in the form that ``--json`` prints."""
    found = images.read_images(args) if images.is_folder(args) else None
    bags, y, classes = (
        (*images.outline(found), found.classes) if found else read_labelled(args, source)
    )
    y, classes = in_its_terms(args, bags, y, classes)
    model = outcome_model(args, bags, y)
    if args.compare and (bags.tasks is None or len(set(bags.tasks)) < 2):
        raise ValueError("--compare needs several tasks: give several files, or --task COLUMN")
    sites = None if args.hold_out is None else splits.sites_of(bags, args)
    units = splits.units_of(images.thumbnails(found, args.jobs) if found else bags)
    bags._units = units
    with quietly():  # Reading the labels has warned.
        outcome = model._learned(y, bags)[0]
    outcome = outcome if classes is None else replace(outcome, file_names=classes)
    given = splits.given_splits(bags, args)
    folds = splits.folds_of(model, outcome, bags, y, sites, given, args)
    if found and args.image_features == "rnfl":
        by_fold = images.with_dictionaries(images.make_extractor(args), found, folds)
    else:
        bags = images.extract(extractor or images.make_extractor(args), found) if found else bags
        by_fold = iter([bags] * len(folds))
    by_fold = (splits.for_fitting(own, units, args) for own in by_fold)
    bags = splits.for_fitting(bags, units, args)
    if source is not None and (seen := seen_in_training(source, bags)).any():
        raise ValueError(
            f"{args.transfer_from} was trained on bag {listing(bags.ids[seen])}; leave those out"
        )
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
    known = by_fold, bags, y, folds, sites, given
    return model, outcome, result | _scored(model, outcome, *known, args)


def _scored(
    model: Any,
    outcome: Any,
    by_fold: Iterator[Bags],
    bags: Bags,
    y: NDArray[Any],
    folds: list[Fold],
    sites: Any,
    named: dict[str, Split],
    args: argparse.Namespace,
) -> dict[str, Any]:
    """Of all tested bags, and by task, site and split; and against simple models."""

    def fit(bags: Bags, y: Any, model: Any = model) -> Any:
        decision = Decision(args.sensitivity, args.seed, progress=False)
        return clone(model)._fit_to(
            bags, y, extras=[decision], names=getattr(outcome, "file_names", None)
        )

    def ask(fitted: Any, bags: Bags, _: Any) -> dict[str, Any]:
        columns = columns_of(fitted.predict_interval(bags, prob=args.interval))
        with quietly():  # That prediction has warned.
            columns |= outcome.for_scores(fitted, bags, observed)
        return outcome.held_out(columns, fitted._outcome)

    def averaged(own: Bags) -> Bags:
        """Learned features differ by fold, and are at hand only now."""
        means.append(means[0] if means and not learned else bag_means(outcome, own))
        return own

    means: list[Bags] = []
    observed, learned = outcome.observed(y, bags), args.image_features == "rnfl"
    held = cross_predict(fit, ask, map(averaged, by_fold), given := outcome.for_folds(y), folds)
    every = Predicted(outcome, {}, observed, fold_units(bags), args.interval, args.seed)
    found, rows = held.like(every), held.bags
    result = found.plain() | {
        key: {name: own.plain() for name, own in found.by(take(values, rows)).items()}
        for key, values in {"tasks": bags.tasks, "sites": sites}.items()
    }
    result["split"] = _by_split(found, held.fold, named) if named else None
    result |= {"covariates": None, "comparison": _comparison(model, outcome, bags, y, args)}
    if model._source is not None:
        rivals: dict[str, Any] = {"alone": (partial(fit, model=model._anew()), bags)}
        if (unseen := _as_new_site(source := model._source, bags)) is not None:
            rivals = {"source": (lambda *_: source, unseen)} | rivals
        result["transfer"] = {}
        for name, (make, own) in rivals.items():
            with quietly():  # Their intervals are not shown.
                rival = cross_predict(make, ask, own, given, folds).like(every)
            result["transfer"][name] = _against(found, rival)
    simple = baselines(every, means, given, folds)
    result["baselines"] = {name: _beside(found, own) for name, own in simple.items()}
    if bags.covariates is not None:
        result["covariates"] = _against(found, alone := simple[COVARIATES])
    if outcome.has_positive:
        thresholds = [part["threshold"] for part in held.parts]
        result |= {"sensitivity_wanted": args.sensitivity, "thresholds": thresholds}
        if bags.covariates is not None:
            gains = result["covariates"]["gains"]
            result["covariates"] |= {f"{name}_gain": gain for name, gain in gains.items()}
            found.columns["covariates_alone"] = alone.columns["mean"]
    if args.predictions:
        y, fold = y[rows], np.array([*named])[held.fold] if named else held.fold + 1
        written = outcome.names[y] if outcome.has_positive else y
        labels = {name: y[name] for name in y.dtype.names} if y.dtype.names else {"label": written}
        known = {"group": take(bags.groups, rows), "held_out": take(sites, rows)}
        table = bag_table(outcome, bags[rows], found.columns, known | labels | {"fold": fold})
        if outcome.has_positive:
            table.insert(list(table).index("fold"), "prediction", table.pop("prediction"))
        write_tables({HELD_OUT: (args.predictions, [table])})
    return result


def _by_split(found: Predicted, fold: NDArray[Any], named: dict[str, Split]) -> dict[str, Any]:
    """Each one's sizes and scores; and the mean and sd of those, over the splits that have them."""
    each: dict[str, Any] = {
        name: {"train": len(split.train), "validation": len(split.validation)}
        | found[fold == k].plain()
        for k, (name, split) in enumerate(named.items())
    }
    values = pd.DataFrame(
        [{k: score["value"] for k, score in own["scores"].items()} for own in each.values()],
        dtype=float,
    )
    summary = as_plain(values.agg(["mean", "std"]).rename({"std": "sd"}))
    return {"folds": each, "tested": len({k for own in named.values() for k in own.test})} | summary


def _against(found: Predicted, rival: Predicted) -> dict[str, Any]:
    return {"scores": as_plain(rival.estimates()), "gains": as_plain(found.gains(rival))}


def _beside(found: Predicted, simple: Predicted) -> dict[str, Any]:
    """The `verdict` is on the model, and follows from the scores that are `judged`."""
    gains = found.gains(simple)
    return {
        "scores": as_plain(simple.compared()),
        "gains": as_plain(gains),
        "judged": [*map(key_of, judged(gains.index))],
        "verdict": ("no clear difference", "better", "worse")[lead(gains)],
    }


def _as_new_site(source: Any, bags: Bags) -> Bags | None:
    """For the source's model as it is. Tasks that share only their precisions predict no other."""
    names = getattr(source, "tasks_", [])
    if len(names) > 1 and not source._posterior.tasks.alike:
        return None
    return Bags(bags, tasks=[names[0] if len(names) == 1 else "(new)"] * len(bags))


def _comparison(
    model: Any, outcome: Any, bags: Bags, y: NDArray[Any], args: argparse.Namespace
) -> dict[str, Any]:
    """For ``--compare``: each task's verdict and gains."""
    if not args.compare:
        return {}
    count, prob = splits.count_folds(outcome, bags, y, args), scores.COMPARISON_INTERVAL
    table = compare_transfer(model, bags, y, cv=count, prob=prob, random_state=args.seed)
    names, ends = ["auc_gain", "log_loss_gain"], ["value", "lower", "upper"]
    return {
        str(task): {"verdict": row["verdict"]}
        | as_plain(pd.DataFrame([row.filter(like=name).tolist() for name in names], names, ends))
        for task, row in table.iterrows()
    }
