"""What ``bayesmil evaluate`` found, as text."""

from typing import Any

import pandas as pd

from bayesmil.inference.checks.calibration import NO_SKILL
from bayesmil.outcomes.scores import as_text

COMPARISON_INTERVAL = 0.95
_TITLES = {"auc": "bag AUC", "r2": "R²", "c_index": "C-index", "mean_auc": "mean AUC"}
_TITLES |= {"ppv": "PPV", "npv": "NPV", "time_dependent_auc": "time-dependent AUC"}
_TITLES |= {"integrated_brier_score": "integrated Brier score"}
_SCORES_BY_PART = 4
"""More would not fit on a line."""


def print_result(result: dict[str, Any], outcome: Any) -> None:
    """From the form that ``--json`` prints."""

    def texts(estimates: dict[str, Any], sign: str = "") -> pd.Series:
        return pd.Series({_title(name): as_text(own, sign) for name, own in estimates.items()})

    groups, level = result["groups"], f"{100 * result['interval']:g}% intervals"
    grouped = "" if groups is None else f", each of {groups} groups within one fold"
    if result["hold_out"] is not None:
        grouped = f", with each {result['hold_out']} held out in turn"
    if (split := result["split"]) is None:
        print(f"\n{result['folds']}-fold cross-validation{grouped}")
    else:
        again = f", {result['bags']} times in all" * (result["bags"] > split["tested"])
        print(f"\nGiven splits: {result['folds']}, which test {split['tested']} bags{again}")
    tables = {f"Held-out predictions, pooled, with {level}": texts(result["scores"])}
    if split is not None and len(split["folds"]) > 1:
        tables["By split, with the mean and the standard deviation"] = _by_split(split)
    tables |= outcome.tables(result)
    caption = f"Against simple models, with paired {level}; a positive gain favours this model"
    tables[caption] = pd.DataFrame({k: _beside(own) for k, own in result["baselines"].items()}).T
    if rivals := result.get("transfer"):
        titles = {"source": "the source as it is", "alone": "these bags alone"}
        own = {titles[name]: texts(rival["scores"]) for name, rival in rivals.items()}
        own |= {"transfer": texts(result["scores"])}
        own |= {f"gain over {titles[k]}": texts(rival["gains"], "+") for k, rival in rivals.items()}
        caption = f"With and without the source, with {level}; a positive gain favours transfer"
        scores = texts(rivals["alone"]["gains"]).index[:3]
        tables[caption] = pd.DataFrame(own, scores).T
    for key, caption in {"tasks": "By task", "sites": f"By {result['hold_out']}"}.items():
        rows = {
            name: {"bags": str(own["bags"]), **texts(own["scores"]).head(_SCORES_BY_PART)}
            for name, own in result[key].items()
        }
        tables[caption] = pd.DataFrame(rows).T
    caption = f"Together against alone, with {COMPARISON_INTERVAL:.0%} intervals"
    names = {"auc_gain": "AUC gain", "log_loss_gain": "log loss gain"}
    rows = {
        task: {"verdict": own["verdict"]}
        | {name: as_text(own[k], "+") for k, name in names.items()}
        for task, own in result["comparison"].items()
    }
    tables[f"{caption}; a positive gain favours together"] = pd.DataFrame(rows).T
    for caption, table in tables.items():
        _print_table(caption, table)
    failed = [task for task, own in result["tasks"].items() if not own["beats_base_rate"]]
    if failed or not result.get("beats_base_rate", True):
        print("\n" + NO_SKILL.format(f" in the tasks {', '.join(failed)}" * bool(failed)))


def _by_split(split: dict[str, Any]) -> pd.DataFrame:
    each = split["folds"]
    values = {name: {k: v["value"] for k, v in own["scores"].items()} for name, own in each.items()}
    table = pd.DataFrame(values | {k: split[k] for k in ("mean", "sd")}, dtype=float).T
    table = table.iloc[:, :_SCORES_BY_PART].map("{:.3f}".format, na_action="ignore")
    sizes = pd.DataFrame(each).T[["train", "bags"]].set_axis(["trained", "tested"], axis=1)
    return sizes.astype(str).reindex(table.index, fill_value="").join(table.rename(columns=_title))


def _beside(baseline: dict[str, Any]) -> dict[str, str]:
    row = {}
    for key in baseline["judged"]:
        value = baseline["scores"][key]["value"]
        row[_title(key).removeprefix("integrated ")] = "-" if value is None else f"{value:.3f}"
        row["gain".rjust(4 + len(row))] = as_text(baseline["gains"][key], "+")
    return row | {"this model": baseline["verdict"]}


def _title(key: str) -> str:
    return _TITLES.get(key, key.replace("_", " "))


def _print_table(caption: str, table: Any) -> None:
    """A single column is printed as a list."""
    if table.ndim == 2 and len(table):
        print(f"\n{caption}\n{table.rename_axis(None).fillna('-').to_string()}")
    elif len(table):
        width = 2 + max(map(len, names := [*map(_title, table.index)]))
        print(caption, *(f"  {k:<{width}}{v}" for k, v in zip(names, table, strict=True)), sep="\n")
