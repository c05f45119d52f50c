"""What ``bayesmil evaluate`` found: as plain data, which is its JSON, and as text."""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import NDArray

    from bayesmil.bags import Bags

COMPARISON_INTERVAL = 0.95
AGAINST_COVARIATES = "Against the covariates alone, with paired {}; a positive gain is better"
UNSEEN_LEVEL = ".* are unlike any in training"
"""The warning of a level that a fold lacks, which is a part of the test."""
_TITLES = {"auc": "bag AUC", "log_loss": "log loss", "accuracy": "accuracy", "kappa": "kappa"}
_RATES = {"sensitivity": "sensitivity", "specificity": "specificity", "ppv": "PPV", "npv": "NPV"}


def held_out_scores(
    bags: Bags, y: NDArray[Any], held: pd.DataFrame, sites: Any, args: argparse.Namespace
) -> dict[str, Any]:
    """Counts and scores of all bags, by task and by held-out site; and those of the covariates."""
    import numpy as np

    from bayesmil.data.units import fold_units
    from bayesmil.diagnostics.transfer import paired_scores
    from bayesmil.estimators.tables import interval_tails
    from bayesmil.inference.checks.calibration import beats_base_rate
    from bayesmil.metrics.clinical import rates
    from bayesmil.metrics.scores import bag_scores

    def score(chosen: NDArray[Any], proba: NDArray[Any], threshold: NDArray[Any]) -> dict[str, Any]:
        own, p, units = y[chosen], proba[chosen], fold_units(bags)[chosen]
        groups, cut = units if len(set(units)) < len(units) else None, threshold[chosen]
        table = bag_scores(
            own, p, groups, prob=args.interval, random_state=args.seed, threshold=cut
        )
        return {
            "bags": len(units),
            "positive_bags": int(own.sum()),
            "scores": estimates(table),
            "rates": estimates(rates(own, p > cut, groups, args.interval)),
            "beats_base_rate": beats_base_rate(p, own),
        }

    def by(values: NDArray[Any] | None) -> dict[str, Any]:
        names = [] if values is None else np.unique(values).tolist()
        return {str(name): score(values == name, *model) for name in names}

    model, every, covariates = (
        held[["probability", "threshold"]].to_numpy().T,
        np.arange(len(y)),
        None,
    )
    if "covariates_alone" in held:
        pair = held[["covariates_alone", "probability"]].to_numpy().T
        tails, rng = interval_tails(args.interval), np.random.default_rng(args.seed)
        found = paired_scores(y, pair, fold_units(bags), tails, rng)
        covariates = {"scores": score(every, pair[0], np.full(len(y), 0.5))["scores"]} | {
            name: _estimate(*(found[name + end] for end in ("", "_lower", "_upper")))
            for name in ("auc_gain", "log_loss_gain")
        }
    parts = {"tasks": by(bags.tasks), "sites": by(sites), "covariates": covariates}
    return score(every, *model) | parts


def gains(table: pd.DataFrame) -> dict[str, Any]:
    """Each task's verdict and gains, from the table of `compare_transfer`."""
    return {
        str(task): {"verdict": row["verdict"]}
        | {name: _estimate(*row.filter(like=name)) for name in ("auc_gain", "log_loss_gain")}
        for task, row in table.iterrows()
    }


def print_heading(result: dict[str, Any]) -> str:
    """It returns the words for the intervals."""
    groups, level = result["groups"], f"{100 * result['interval']:g}% intervals"
    grouped = "" if groups is None else f", each of {groups} groups within one fold"
    if result["hold_out"] is not None:
        grouped = f", with each {result['hold_out']} held out in turn"
    print(f"\n{result['folds']}-fold cross-validation{grouped}")
    print(f"Held-out predictions, pooled, with {level}")
    return level


def print_result(result: dict[str, Any]) -> None:
    from bayesmil.inference.checks.calibration import NO_SKILL

    level = print_heading(result)
    for name, title in _TITLES.items():
        print(f"  {title:<10}{text(result['scores'][name])}")
    if (wanted := result["sensitivity_wanted"]) is None:
        print("Calling positive whatever is above 0.5")
    else:
        least, most = min(result["thresholds"]), max(result["thresholds"])
        print(
            f"At thresholds from {least:.3g} to {most:.3g}, which each fold's training bags chose "
            f"for a sensitivity of {wanted:g}"
        )
    for name, title in _RATES.items():
        print(f"  {title:<13}{text(result['rates'][name])}")
    if (alone := result["covariates"]) is not None:
        rows = {
            _TITLES[name]: {
                "covariates alone": text(alone["scores"][name]),
                "gain from the instances": text(alone[f"{name}_gain"], "+"),
            }
            for name in ("auc", "log_loss")
        }
        print_table(AGAINST_COVARIATES.format(level), rows)
    for key, heading in {"tasks": "By task", "sites": f"By {result['hold_out']}"}.items():
        rows = {
            name: {"bags": own["bags"]} | {t: text(own["scores"][n]) for n, t in _TITLES.items()}
            for name, own in result[key].items()
        }
        print_table(heading, rows)
    print_table(
        f"Together against alone, with {COMPARISON_INTERVAL:.0%} intervals; "
        "a positive gain favours together",
        {
            task: {
                "verdict": own["verdict"],
                "AUC gain": text(own["auc_gain"], "+"),
                "log loss gain": text(own["log_loss_gain"], "+"),
            }
            for task, own in result["comparison"].items()
        },
    )
    failed = [task for task, own in result["tasks"].items() if not own["beats_base_rate"]]
    if failed or not result["beats_base_rate"]:
        print("\n" + NO_SKILL.format(f" in the tasks {', '.join(failed)}" * bool(failed)))


def _key(name: str) -> str:
    return name.lower().translate(str.maketrans(" -²", "__2"))


def estimates(table: pd.DataFrame, key: Callable[[str], str] = _key) -> dict[str, Any]:
    return {key(name): _estimate(*row) for name, row in table.iterrows()}


def _estimate(value: float, lower: float, upper: float) -> dict[str, float | None]:
    parts = {"value": value, "lower": lower, "upper": upper}
    return {name: float(part) if math.isfinite(part) else None for name, part in parts.items()}


def text(estimate: dict[str, float | None], sign: str = "") -> str:
    if estimate["value"] is None:
        return "-"
    if estimate["lower"] == estimate["upper"]:
        return f"{estimate['value']:{sign}.3f}"
    return "{} ({} to {})".format(*(f"{part:{sign}.3f}" for part in estimate.values()))


def print_table(title: str, rows: dict[str, dict[str, Any]]) -> None:
    import pandas as pd

    if rows:
        print(f"\n{title}\n{pd.DataFrame(list(rows.values()), list(rows)).fillna('-').to_string()}")
