"""The covariates' effects, as users read them."""

from typing import Any

import numpy as np
import pandas as pd

from bayesmil.bags.vocabulary import PATIENT, SITE
from bayesmil.bags.words import normalise
from bayesmil.data.coding import CONTRAST, LEVEL, MISSING, NUMBER, UNSEEN, Coding
from bayesmil.inference.posteriors.draws import Draws
from bayesmil.outcomes.outcome import summary_of

_AGAINST = {
    NUMBER: "one unit less",
    LEVEL: "an average level",
    UNSEEN: "an average level",
    MISSING: "an average value",
}


def _plain(model: Any) -> Draws:
    """A fitted model's posterior, or an average's first member's."""
    posterior = model._posterior
    while hasattr(posterior, "members"):
        posterior = posterior.members[0]
    return posterior


def scale_of(model: Any) -> str:
    """What an instance's logit is to a fitted model's user."""
    return f"log {kind}" if (kind := model._outcome.ratio) else "value"


def effect_columns(model: Any) -> tuple[str, list[str]]:
    """How users read an effect, and the columns of `covariate_effects` for it and its interval."""
    if kind := model._outcome.ratio:
        return f"{kind} ratio", [f"{kind}_{end}" for end in ("ratio", "lower", "upper")]
    return "effect", ["mean", "lower", "upper"]


def estimated_effects(model: Any, prob: float = 0.9) -> pd.DataFrame | None:
    """The rows of `covariate_effects` that have an interval, if there are any."""
    if coding_of(model) is None:
        return None
    table = model.covariate_effects(prob=prob).dropna(subset="lower")
    return table if len(table) else None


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
    # There will be further sites and patients, but no further genotype until a transfer meets it.
    is_open = np.isin([*map(normalise, coding.covariate)], [*SITE, *PATIENT])
    is_open &= ~np.isin(coding.covariate, coding.covariate[coding.kind == CONTRAST])
    shown = (coding.kind != UNSEEN) | is_open | (coding.count > 0)
    # A stratum's term is the level of its own baseline, and no ratio of hazards.
    shown &= coding.covariate != getattr(getattr(model, "_likelihood", None), "covariate", None)
    tables, kind = [], model._outcome.ratio
    gain = coding.gain * (1 if kind else model._likelihood.unit[1])
    for task in range(len(posterior.tasks)):
        draws = posterior.function.layout.split(posterior.of_task(task))["v"] * gain
        mean, lower, upper = summary_of(draws, tails)
        mean[abs(mean) < 1e-9 * (upper - lower)] = 0  # That of a new level, but for rounding.
        lower, upper = np.where(gain > 0, [lower, upper], np.nan)  # It never varied.
        table = terms.assign(mean=mean, lower=lower, upper=upper)
        if kind is not None:
            with np.errstate(over="ignore"):
                ratios = np.exp([mean, lower, upper]).T
            table[effect_columns(model)[1]] = ratios
            table[f"{kind}_of"] = model._outcome.ratio_of
        table["bags"] = coding.count
        tables.append(table.set_axis(pd.Index(coding.labels, name="term"))[shown])
    if posterior.tasks.names is None:
        return tables[0]
    return pd.concat(tables, keys=posterior.tasks.names, names=["task"])
