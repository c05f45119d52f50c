"""A linear model's findings in words, for the command line and the report."""

from typing import Any

import pandas as pd

from bayesmil.estimators.offers import offers
from bayesmil.inference.checks.calibration import check_skill

_MOST_NAMED = 3


def why_none(model: Any) -> str:
    """Why no feature is selected, and what to do; or nothing, if some are."""
    if model.support_.any():
        return ""
    if offers(model).sparse and model.n_features == 0:
        return "No feature is selected, as was asked."
    if offers(model).sparse:
        return "No feature is selected: on held-out bags, no set of them clearly beats having none."
    if check_skill(model.idata_):
        return (
            "No feature is selected, and the bags show little signal. --model sparse (SparseMIRVM) "
            "checks whether a few features predict better."
        )
    return (
        "No feature is selected, because no weight lies 2.5 standard deviations from zero. That is "
        "usual when correlated features share their evidence. "
        "--model sparse (SparseMIRVM) finds a few that predict as well."
    )


def most_relevant(table: pd.DataFrame) -> pd.DataFrame:
    """Rows of `feature_relevance` whose weights are free, the most relevant first."""
    free = table[table["sd"] > 0]
    if "rank" in free:
        return free.sort_values("rank", kind="stable")
    return free.sort_values("z", key=abs, ascending=False, kind="stable")


def stand_ins_text(names: tuple[Any, ...]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
    return ", ".join(map(str, names[:_MOST_NAMED])) + more or "none"
