"""What ``bayesmil evaluate`` found: as plain data, which is its JSON, and as text."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import NDArray

    from bayesmil.bags import Bags

INTERVAL, COMPARISON_INTERVAL = 0.9, 0.95
_TITLES = {"auc": "bag AUC", "log_loss": "log loss", "accuracy": "accuracy", "kappa": "kappa"}


def held_out_scores(bags: Bags, y: NDArray[Any], proba: NDArray[Any], seed: int) -> dict[str, Any]:
    """`bags`, `positive_bags`, `scores` and `beats_base_rate`; under `tasks`, the same by task."""
    import numpy as np

    from bayesmil.estimators.folds import fold_units
    from bayesmil.inference.checks.calibration import beats_base_rate
    from bayesmil.metrics.scores import bag_scores

    def score(chosen: NDArray[Any]) -> dict[str, Any]:
        units = fold_units(bags)[chosen]
        groups = units if len(set(units)) < len(units) else None
        table = bag_scores(y[chosen], proba[chosen], groups, prob=INTERVAL, random_state=seed)
        scores = {name.lower().replace(" ", "_"): _estimate(*row) for name, row in table.iterrows()}
        counts = {"bags": len(units), "positive_bags": int(y[chosen].sum())}
        return counts | {
            "scores": scores,
            "beats_base_rate": beats_base_rate(proba[chosen], y[chosen]),
        }

    tasks = [] if bags.tasks is None else np.unique(bags.tasks).tolist()
    by_task = {str(task): score(bags.tasks == task) for task in tasks}
    return {**score(np.arange(len(y))), "tasks": by_task}


def gains(table: pd.DataFrame) -> dict[str, Any]:
    """Each task's verdict and gains, from the table of `compare_transfer`."""
    return {
        str(task): {"verdict": row["verdict"]}
        | {name: _estimate(*row.filter(like=name)) for name in ("auc_gain", "log_loss_gain")}
        for task, row in table.iterrows()
    }


def print_result(result: dict[str, Any]) -> None:
    from bayesmil.inference.checks.calibration import NO_SKILL

    groups = result["groups"]
    grouped = "" if groups is None else f", each of {groups} groups within one fold"
    print(f"\n{result['folds']}-fold cross-validation{grouped}")
    print(f"Held-out predictions, pooled, with {INTERVAL:.0%} intervals")
    for name, title in _TITLES.items():
        print(f"  {title:<10}{_text(result['scores'][name])}")
    _print_table(
        "By task",
        {
            task: {"bags": own["bags"]} | {t: _text(own["scores"][n]) for n, t in _TITLES.items()}
            for task, own in result["tasks"].items()
        },
    )
    _print_table(
        f"Together against alone, with {COMPARISON_INTERVAL:.0%} intervals; "
        "a positive gain favours together",
        {
            task: {
                "verdict": own["verdict"],
                "AUC gain": _text(own["auc_gain"], "+"),
                "log loss gain": _text(own["log_loss_gain"], "+"),
            }
            for task, own in result["comparison"].items()
        },
    )
    failed = [task for task, own in result["tasks"].items() if not own["beats_base_rate"]]
    if failed or not result["beats_base_rate"]:
        print("\n" + NO_SKILL.format(f" in the tasks {', '.join(failed)}" * bool(failed)))


def _estimate(value: float, lower: float, upper: float) -> dict[str, float | None]:
    parts = {"value": value, "lower": lower, "upper": upper}
    return {name: float(part) if math.isfinite(part) else None for name, part in parts.items()}


def _text(estimate: dict[str, float | None], sign: str = "") -> str:
    if estimate["value"] is None:
        return "-"
    return "{} ({} to {})".format(*(f"{part:{sign}.3f}" for part in estimate.values()))


def _print_table(title: str, rows: dict[str, dict[str, Any]]) -> None:
    import pandas as pd

    if rows:
        print(f"\n{title}\n{pd.DataFrame(list(rows.values()), list(rows)).to_string()}")
