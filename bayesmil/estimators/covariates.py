"""The covariates' effects, as users read them."""

from typing import Any

import numpy as np
import pandas as pd

from bayesmil.data.coding import CONTRAST, LEVEL, MISSING, NUMBER, UNSEEN, Coding
from bayesmil.estimators.tables import summary_of
from bayesmil.inference.posteriors.draws import Draws

ODDS_OF = "each instance being positive"
_AGAINST = {
    NUMBER: "one unit less",
    LEVEL: "an average level",
    UNSEEN: "an average level",
    MISSING: "an average value",
}


def _plain(model: Any) -> Draws:
    """A fitted model's posterior, or an average's first member's."""
    return getattr(model._posterior, "members", [model._posterior])[0]


def coding_of(model: Any) -> Coding | None:
    """None if the model was fitted without covariates."""
    return _plain(model).function.coding


def effects_table(model: Any, tails: tuple[float, float]) -> pd.DataFrame:
    """For `covariate_effects`."""
    posterior = _plain(model)
    if (coding := posterior.function.coding) is None:
        raise ValueError("This model has no covariates: fit it to Bags(..., covariates=...).")
    against = [
        _AGAINST.get(k, other)
        for k, other in zip(coding.kind, coding.against.tolist(), strict=True)
    ]
    terms = pd.DataFrame({"covariate": coding.covariate, "level": coding.level, "against": against})
    # The term for a third level says nothing of the two that there are.
    shown = (coding.kind != UNSEEN) | ~np.isin(
        coding.covariate, coding.covariate[coding.kind == CONTRAST]
    )
    tables = []
    for task in range(len(posterior.tasks)):
        draws = posterior.function.layout.split(posterior.of_task(task))["v"] * coding.gain
        mean, lower, upper = summary_of(draws, tails)
        with np.errstate(over="ignore"):
            ratio, least, most = np.exp([mean, lower, upper])
        table = terms.assign(mean=mean, lower=lower, upper=upper, odds_ratio=ratio)
        table = table.assign(odds_lower=least, odds_upper=most, odds_of=ODDS_OF, bags=coding.count)
        tables.append(table.set_axis(pd.Index(coding.labels, name="term"))[shown])
    if posterior.tasks.names is None:
        return tables[0]
    return pd.concat(tables, keys=posterior.tasks.names, names=["task"])
