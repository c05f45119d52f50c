"""A model's findings in words, for the command line, the plots and the report."""

from numbers import Real
from typing import Any

import pandas as pd

from bayesmil.bags import Bags
from bayesmil.estimators.offers import offers, outcome_of
from bayesmil.inference.checks.calibration import check_skill
from bayesmil.inference.checks.focus import WHOLE, carriers, speaker
from bayesmil.runtime import quietly

AS_A_WHOLE = "its features, taken together"
RANKS_ONLY = "The whole bag carries the label.\nThis ranks its instances, and locates nothing."
_LOW_FOCUS = 0.25
"""A user who fixes the focus below this takes the whole bag to carry the label."""
_MOST_NAMED = 3
"""More do not fit in a table's cell."""


def why_none(model: Any) -> str:
    """Why no feature is selected, and what to do; or nothing, if some are."""
    if model.support_.any():
        return ""
    if offers(model).sparse and model.n_features == 0:
        return "No feature is selected, as was asked."
    if offers(model).sparse:
        return "No feature is selected: on held-out bags, no set of them clearly beats having none."
    sparse = " SparseMIRVM (--model sparse) {}." * outcome_of(model).has_positive
    if check_skill(model.idata_) or model.idata_.attrs.get("unclear_signal"):
        advice = sparse.format("checks whether a few features predict better")
        return f"No feature is selected, and the bags show little signal.{advice}"
    return (
        "No feature is selected, because no weight lies 2.5 standard deviations from zero. That is "
        "usual when correlated features share their evidence."
    ) + sparse.format("finds a few that predict as well")


def explainers(model: Any) -> dict[str, Any]:
    """The estimators that say what `model` relies on: itself, or its classes' under a heading."""
    if not hasattr(model, "estimator"):
        return {"": model}
    shared = model._is_shared
    return {"" if shared else f"Class {name}": own for name, own in model.members_.items()}


def locates_nothing(model: Any, bag: Bags, class_name: Any = None) -> bool:
    """Whether the whole of this `bag` carries its label, so that a map only ranks its instances."""
    task, own = None, explainers(model)
    if class_name is not None and "" in own:
        task = own[""].tasks_.tolist().index(str(class_name))
    linear = with_focus(own[""] if "" in own else own[f"Class {class_name}"])
    if model._calibration is not None:
        return False
    if (kinds := carriers(linear.idata_)) is None:
        return isinstance(fixed := getattr(linear, "focus", None), Real) and fixed < _LOW_FOCUS
    task = linear._posterior.tasks.index(bag, or_new=True)[0] if task is None else task
    return bool((kinds[slice(None) if task < 0 else task] == WHOLE).any())


def with_focus(model: Any) -> Any:
    """The estimator itself, or the member that speaks for an average."""
    members = getattr(model, "members_", {})
    return members.get(speaker({name: own.idata_ for name, own in members.items()}), model)


def quiet_triage(model: Any, X: Any) -> pd.DataFrame:
    """`triage` beside a prediction, which has warned of these bags already."""
    with quietly():
        return model.triage(X)


def most_unusual(triage: pd.DataFrame) -> pd.DataFrame:
    """The unusual rows: those beyond the training range, and then the others by their novelty."""
    rank = triage["novelty"].where(triage["reason"] == AS_A_WHOLE, 0)[triage["unusual"]]
    return triage.loc[rank.sort_values(kind="stable").index]


def instance_quantity(model: Any, class_name: Any = None) -> tuple[str, bool]:
    """The words for an instance's `mean` in `predict_interval`, and whether it is a probability."""
    if (outcome := outcome_of(model)).instance_is_probability:
        return f"P({{}} {'positive' if class_name is None else 'of this class'})", True
    unit = " (log hazard ratio)" * (outcome.ratio == "hazard")
    return f"{outcome.quantity.capitalize()} of the {{}}{unit}", False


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
