"""A model's findings in words, for the command line, the plots and the report."""

from typing import Any

import pandas as pd

from bayesmil.estimators.covariates import ratio_of
from bayesmil.estimators.offers import offers
from bayesmil.inference.checks.calibration import check_skill

BAG_QUANTITY = {"share": "share", "count": "count", "continuous": "value", "survival": "risk"}
"""What is predicted of a bag, where that is no probability."""
_MOST_NAMED = 3


def why_none(model: Any) -> str:
    """Why no feature is selected, and what to do; or nothing, if some are."""
    if model.support_.any():
        return ""
    if offers(model).sparse and model.n_features == 0:
        return "No feature is selected, as was asked."
    if offers(model).sparse:
        return "No feature is selected: on held-out bags, no set of them clearly beats having none."
    sparse = " --model sparse (SparseMIRVM) {}." * (offers(model).outcome == "binary")
    if check_skill(model.idata_):
        advice = sparse.format("checks whether a few features predict better")
        return f"No feature is selected, and the bags show little signal.{advice}"
    return (
        "No feature is selected, because no weight lies 2.5 standard deviations from zero. That is "
        "usual when correlated features share their evidence."
    ) + sparse.format("finds a few that predict as well")


def explainers(model: Any) -> dict[str, Any]:
    """The estimators that say what `model` relies on: itself, or its classes' under a heading."""
    if offers(model).outcome not in ("classes", "labels"):
        return {"": model}
    shared = model._is_shared
    return {"" if shared else f"Class {name}": own for name, own in model.members_.items()}


def bag_estimate(model: Any, row: pd.Series, positive: object) -> str:
    """A bag's row of `predict_interval`, such as "P(tumour) = 0.93 (0.80 to 0.99)"."""
    name = BAG_QUANTITY.get(offers(model).outcome)
    form = "{:.3g} ({:.3g} to {:.3g})" if name else "{:.2f} ({:.2f} to {:.2f})"
    name = name or f"P({row.get('class', positive)})"
    return f"{name} = {form.format(*row[['mean', 'lower', 'upper']])}"


def instance_quantity(model: Any, class_name: Any = None) -> tuple[str, bool]:
    """The words for an instance's `mean` in `predict_interval`, and whether it is a probability."""
    if (kind := ratio_of(model)) == "odds":
        return f"P({{}} {'positive' if class_name is None else 'of this class'})", True
    names = {"rate": "Count from the {}", "hazard": "Risk of the {} (log hazard ratio)"}
    return names.get(kind or "", "Value of the {}"), False


def of_class(table: pd.DataFrame, class_name: Any) -> pd.DataFrame:
    """One class's rows of a table from `predict_interval`, if it has classes."""
    if "class" not in table:
        if class_name is not None:
            raise ValueError("class_name is for a MultiClassMIL.")
        return table
    if class_name not in (names := table["class"].unique().tolist()):
        raise ValueError(f"The model has several classes: pass class_name=, one of {names}.")
    return table[table["class"] == class_name]


def most_relevant(table: pd.DataFrame) -> pd.DataFrame:
    """Rows of `feature_relevance` whose weights are free, the most relevant first."""
    free = table[table["sd"] > 0]
    if "rank" in free:
        return free.sort_values("rank", kind="stable")
    return free.sort_values("z", key=abs, ascending=False, kind="stable")


def stand_ins_text(names: tuple[Any, ...]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
    return ", ".join(map(str, names[:_MOST_NAMED])) + more or "none"
