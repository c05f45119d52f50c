"""What the commands write: CSV tables and a fitted model's summary."""

import math
import textwrap
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pandas as pd

from bayesmil.bags import Bags
from bayesmil.cli.covariates import print_effects
from bayesmil.estimators.covariates import scale_of
from bayesmil.estimators.findings import (
    explainers,
    most_relevant,
    stand_ins_text,
    why_none,
    with_focus,
)
from bayesmil.estimators.kinds import PARTS
from bayesmil.estimators.mirvm import MIRVM
from bayesmil.estimators.offers import offers, outcome_of
from bayesmil.estimators.sccmil import SCCMIL
from bayesmil.estimators.tables import unit_table
from bayesmil.inference.checks.borrowing import check_borrowing
from bayesmil.inference.checks.calibration import check_skill
from bayesmil.inference.checks.focus import check_focus
from bayesmil.inference.checks.hazards import HAZARDS, check_hazards
from bayesmil.io.atomic import atomic_path

HELD_OUT = "table of held-out predictions"
_FORMULA = r"^([=+\-@\t\r])"
_SIGNED = "{:+.2f}".format
_PER_SD = "An effect is the change in an instance's {}, per standard deviation of the feature."
_POOLINGS = {
    "mean": "a bag goes by its average instance",
    "softmax": "a bag goes by its highest instances",
    "sum": "each instance may add more than one",
}


def write_tables(tables: Mapping[str, tuple[Path, Iterable[pd.DataFrame]]]) -> None:
    """Write a CSV file of each kind, part by part, none of which appears before all are complete.

    Text that a spreadsheet would take for a formula gets a leading apostrophe.
    """
    with ExitStack() as stack:
        for kind, (path, parts) in tables.items():
            temporary = stack.enter_context(atomic_path(path, kind))
            for k, part in enumerate(parts):
                safe = part.replace(_FORMULA, r"'\1", regex=True)
                safe.columns = safe.columns.str.replace(_FORMULA, r"'\1", regex=True)
                mode = "a" if k else "w"
                safe.to_csv(temporary, mode=mode, header=not k, index=False, lineterminator="\n")


def bag_table(outcome: Any, bags: Bags, columns: Any, known: Mapping[str, Any]) -> pd.DataFrame:
    """A row for each bag: its name, all that is `known` of it, and its predictions."""
    table, predicted = unit_table(bags, "bag"), outcome.bag_columns(columns)
    for name, values in known.items():
        if values is not None:
            table[f"label_{name}" if name in table or name in predicted else name] = values
    return table.assign(**predicted)


def print_summary(model: Any, bags: Bags) -> None:
    """Print what a model learned from `bags`."""
    if hasattr(model, "pooling") and "focus" not in model.idata_["posterior"]:
        print(f"\nPooling: {model.pooling_}, so {_POOLINGS[model.pooling_]}")
    if hasattr(model, "baseline_"):
        each = "" if model.strata is None else f", for each {model.strata}"
        print(f"\nBaseline hazard: {model.baseline_}{each}")
    for heading, own in explainers(model).items():
        if heading:
            print(f"\n{heading}, against the rest")
        if focus := check_focus(with_focus(own).idata_):
            text = focus.message if own is model else focus.message.replace("tasks", "classes")
            print(f"\n{textwrap.fill(text, 90)}")
        if smoothing := getattr(own, "smoothing_", 0):
            print(f"\nPatches are smoothed towards their neighbours, by {smoothing:g} of 1.")
        _print_explanation(own, bags, "task" if own is model else "class")
    print_effects(model)
    for check in _skill(model):
        print(f"\n{check}")
    print_caveats(model)


def print_kinds(table: pd.DataFrame, count: int = 12) -> None:
    """The first rows of `instance_summary`, for the training bags."""
    shown = table.head(count)
    rows = shown[list(PARTS)].map("{:.3g}".format, na_action="ignore").fillna("-")
    ends = shown[["difference_lower", "difference_upper"]].to_numpy()
    rows["90% interval"] = ["-" if math.isnan(a) else f"{a:+.2g} to {b:+.2g}" for a, b in ends]
    print(f"\nMean probability of an instance by {table.index.name} ({len(shown)} of {len(table)})")
    print(rows.rename_axis(None).to_string())
    print("These are training bags. `bayesmil report --by` on others gives a fairer difference.")


def _skill(model: Any) -> list[str]:
    """What it borrowed, where it does no better than the base rate, and hazards that cross."""
    if hasattr(model, "estimator"):
        return [c.message for c in model.diagnose().checks if c.name in ("borrowing", "skill")]
    checks = (check(model.idata_) for check in (check_borrowing, check_skill, check_hazards))
    return [c.message for c in checks if c and (c.status == "warning" or c.name != HAZARDS)]


def _print_explanation(model: Any, bags: Bags, part: str) -> None:
    kind = offers(model).kind
    if kind == "average":
        print("\nMembers' weights")
        for name, weight in model.weights_.items():
            print(f"  {name:<8}{weight:.2f}")
        _print_relevance(model.members_["linear"], " of the linear member")
    elif kind == "kernel":
        _print_prototypes(model)
    elif kind == "subcategories":
        _print_subcategories(model, bags)
    else:
        _print_relevance(model, part=part)


def print_caveats(model: Any) -> None:
    """Say when probabilities and intervals are not those of an ordinary posterior."""
    if not offers(model).intervals:
        print("\nThis is a point estimate: it is not calibrated, and its intervals have no width.")
    elif offers(model).generalised:
        print(
            "\nThis is a generalised (Gibbs) posterior, under the margin loss: "
            "its probabilities and intervals are not calibrated."
        )


def _print_subcategories(model: SCCMIL, bags: Bags, count: int = 8) -> None:
    table = model.top_instances(bags, top=1).sort_values("weight", key=abs, ascending=False)
    print(f"\nPooling: r = {model.r_:.3g} (1 is the mean, 100 nearly the maximum)")
    print(
        f"Strongest sub-categories ({min(count, len(table))} of {len(table)}), "
        "each with the instance that excites it most"
    )
    print(table.head(count).to_string(index=False, float_format="{:.3g}".format))


def _print_prototypes(model: MIRVM, count: int = 8) -> None:
    table = model.prototypes().rename(columns={"mean": "weight"})
    tend = "be positive" if outcome_of(model).instance_is_probability else "raise the prediction"
    print(
        f"\nStrongest prototypes, of {len(model.landmarks_)} landmarks; "
        f"instances near one with a positive weight tend to {tend}"
    )
    shown = table.drop(columns=["landmark", "sd", "precision", "selected"]).head(count)
    print(shown.to_string(index=False, float_format="{:.3g}".format))


def _print_relevance(model: Any, whose: str = "", part: str = "task", count: int = 8) -> None:
    """Print the features that a sparse model selected, or else those with the most evidence."""
    table, sparse = model.feature_relevance(), offers(model).sparse
    shown = most_relevant(table)
    if table.index.nlevels > 1:
        top = shown.index.unique(1)[: None if sparse else count]
        effects = table["effect"].unstack()[top].rename_axis(index=None, columns=None)
        heading = f"Most relevant of {model.n_features_in_} features, by {part}"
        text = f"{heading} (change in log odds per sd)\n{effects.T.to_string(float_format=_SIGNED)}"
    else:
        selected = f"{table['selected'].sum()} of {len(table)} selected"
        rows = _effects(shown if sparse else shown.head(count)).rename_axis(None).to_string()
        text = (
            f"Most relevant features{whose} ({selected})\n{_PER_SD.format(scale_of(model))}\n{rows}"
        )
    if len(shown):
        print(f"\n{text}")
    if reason := why_none(model):
        print(f"\n{textwrap.fill(reason, 90, break_on_hyphens=False)}")
    elif sparse and not math.isnan((kept := model.path_.query("chosen").iloc[0])["score"]):
        print(
            f"\nHeld-out log loss is {-kept['score']:.3f} with this many features, and "
            f"{kept['gap'] - kept['score']:.3f} with all (standard error of the gap: "
            f"{kept['gap_se']:.3f})."
        )


def _effects(table: pd.DataFrame) -> pd.DataFrame:
    effect, lower, upper = (table[f"effect{end}"].map(_SIGNED) for end in ("", "_lower", "_upper"))
    columns = {
        "90% interval": [f"{a} to {b}" for a, b in zip(lower, upper, strict=True)],
        "P(sign)": table["sign_probability"].map("{:.2f}".format).replace("1.00", ">0.99"),
    }
    if "rank" in table:
        columns["in folds"] = table["frequency"].map("{:.0%}".format, na_action="ignore")
        columns["stand-ins"] = table["stand_ins"].map(stand_ins_text)
    else:
        columns["selected"] = table["selected"]
    return effect.to_frame().assign(**columns)
