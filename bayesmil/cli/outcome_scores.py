"""``bayesmil evaluate`` for labels beyond yes and no: as plain data, and as text."""

from __future__ import annotations

import argparse
import json
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from bayesmil.cli import scores
from bayesmil.cli.outcome import OF_CLASSES
from bayesmil.cli.output import HELD_OUT, bag_table, write_tables

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import NDArray

    from bayesmil.bags import Bags
    from bayesmil.estimators.folds import Fold
    from bayesmil.metrics.outcomes import Predicted

_TITLES = {"r2": "R²", "c_index": "C-index", "mean_auc": "mean AUC"}


def held_out(
    model: Any, by_fold: Iterable[Bags], y: NDArray[Any], folds: list[Fold], prob: float
) -> pd.DataFrame:
    """The rows of `predict_interval`, each from the `fold` that held its bag out."""
    import pandas as pd
    from sklearn.base import clone

    from bayesmil.runtime import progress_bar

    parts = []
    with progress_bar(True, "Cross-validating", len(folds), "fold") as bar:
        for k, (bags, (train, test)) in enumerate(zip(by_fold, folds, strict=True)):
            fitted = clone(model).fit(bags[train], y[train])
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", scores.UNSEEN_LEVEL)
                table = fitted.predict_interval(bags[test], prob=prob)
            parts.append(table.assign(fold=k + 1).set_axis(test.repeat(len(table) // len(test))))
            bar.update()
    return pd.concat(parts).sort_index(kind="stable").reset_index(drop=True)


def results(
    model: Any,
    bags: Bags,
    y: NDArray[Any],
    held: pd.DataFrame,
    folds: list[Fold],
    sites: Any,
    args: argparse.Namespace,
) -> dict[str, Any]:
    """The scores of all bags and by held-out site; and those of the covariates alone."""
    import numpy as np

    from bayesmil.data.units import fold_units
    from bayesmil.metrics.outcomes import Predicted, checked, risk_table

    found = Predicted(args.outcome, held, checked(model, args.outcome, y, bags)[0])
    units, how = fold_units(bags), (args.interval, args.seed)
    result: dict[str, Any] = {
        "bags": len(bags),
        "scores": scores.estimates(found.scores(units, *how)),
    }
    if args.outcome in OF_CLASSES:
        aucs = scores.estimates(found.class_aucs(units, *how), key=str)
        result |= {"classes": found.classes, "class_auc": aucs}
    if args.outcome == "classes":
        result["confusion"] = found.confusion().to_numpy().tolist()
    if args.outcome == "survival":
        table = risk_table(found.y, found.mean).rename(columns={"median time": "median_time"})
        result["risk_groups"] = json.loads(table.to_json(orient="index"))
    result["sites"], result["covariates"] = {}, None
    for site in [] if sites is None else np.unique(sites).tolist():
        own = scores.estimates(found.of(here := sites == site).scores(units[here], *how))
        result["sites"][site] = {"bags": int(here.sum()), "scores": own}
    if bags.covariates is not None:
        alone = Predicted(args.outcome, _from_covariates(model, bags, y, folds, args), found.y)
        result["covariates"] = {
            "scores": scores.estimates(alone.scores(units, *how)),
            "gains": scores.estimates(found.gains(alone, units, *how)),
        }
    if args.predictions:
        write_tables({HELD_OUT: (args.predictions, [_predictions(found, bags, y, sites)])})
    return result


def print_result(result: dict[str, Any]) -> None:
    import pandas as pd

    level = scores.print_heading(result)
    for name, estimate in result["scores"].items():
        print(f"  {_title(name):<25}{scores.text(estimate)}")
    aucs = result.get("class_auc", {})
    rows = {name: {"AUC": scores.text(own)} for name, own in aucs.items()}
    scores.print_table("Each against the rest", rows)
    if "confusion" in result:
        table = pd.DataFrame(result["confusion"], result["classes"], result["classes"])
        print(f"\nLabels (rows) against what they were called (columns)\n{table.to_string()}")
    rows = {
        name: {_title(key): "not reached" if v is None else f"{v:.5g}" for key, v in own.items()}
        for name, own in result.get("risk_groups", {}).items()
    }
    scores.print_table("By thirds of held-out risk, with Kaplan-Meier's median", rows)
    if (alone := result["covariates"]) is not None:
        rows = {
            _title(name): {
                "covariates alone": scores.text(alone["scores"][name]),
                "gain from the instances": scores.text(gain, "+"),
            }
            for name, gain in alone["gains"].items()
        }
        scores.print_table(scores.AGAINST_COVARIATES.format(level), rows)
    rows = {
        site: {"bags": str(own["bags"])}
        | {_title(name): scores.text(value) for name, value in [*own["scores"].items()][:3]}
        for site, own in result["sites"].items()
    }
    scores.print_table(f"By {result['hold_out']}", rows)


def _title(key: str) -> str:
    return _TITLES.get(key, key.replace("_", " "))


def _from_covariates(
    model: Any, bags: Bags, y: NDArray[Any], folds: list[Fold], args: argparse.Namespace
) -> pd.DataFrame:
    """The same kind of model, on instances that are all alike. Only amounts need their number."""
    import numpy as np
    from sklearn.base import clone

    from bayesmil.bags import Bags
    from bayesmil.estimators.mirvm import MIRVM

    sizes = bags.sizes if args.outcome in ("share", "count") else np.ones(len(bags), int)
    blank = Bags([np.zeros((size, 1)) for size in sizes], covariates=bags.covariates, padded=False)
    plain: dict[str, Any] = {"inference": "laplace", "precision": 1.0, "random_state": args.seed}
    if args.outcome in OF_CLASSES:
        plain = {"estimator": MIRVM(**plain)}
    else:
        plain |= {"kernel": "linear", "pooling": "mean", "bag_size": "ignore"}
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        alone = clone(model).set_params(**plain)
        return held_out(alone, [blank] * len(folds), y, folds, args.interval)


def _predictions(found: Predicted, bags: Bags, y: NDArray[Any], sites: Any) -> pd.DataFrame:
    table = bag_table(found.outcome, found.table.drop(columns="fold"))
    columns = {name: y[name] for name in y.dtype.names} if y.dtype.names else {"label": y}
    known = {"group": bags.groups, "held_out": sites, **columns}
    known["fold"] = found.table["fold"].to_numpy()[:: len(found.table) // len(bags)]
    for name, values in reversed(known.items()):
        if values is not None:
            table.insert(1, f"label_{name}" if name in table else name, values)
    return table
