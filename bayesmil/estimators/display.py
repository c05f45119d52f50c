"""A fitted model in a notebook: its verdict, and its leading effects."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from bayesmil.bags.display import card, folded, paragraph, table
from bayesmil.estimators.covariates import effect_columns, estimated_effects, scale_of
from bayesmil.estimators.findings import explainers, most_relevant, why_none
from bayesmil.estimators.offers import offers

_LEADING = 8
"""More rows would push the next cell off the screen."""


def of_model(model: Any) -> str:
    diagnosis, fit = model.diagnose(), model.idata_.attrs
    counts = f"Fitted to {fit['n_bags']:,} bags with {model.n_features_in_:,} features. "
    parts = [paragraph(counts + diagnosis._headline)]
    parts += [
        paragraph(c.message)
        for c in diagnosis.checks
        if c.status == "warning" or c.name in ("skill", "focus")
    ]
    for heading, own in explainers(model).items():
        parts += [paragraph(heading), *_leading(own)]
    if (effects := estimated_effects(model)) is not None:
        name, columns = effect_columns(model)
        shown = _with_intervals(effects, name, columns).assign(against=effects["against"])
        parts += [paragraph("Covariates:"), table(shown)]
    parts.append(folded("All checks", diagnosis._repr_html_()))
    with suppress(ValueError):
        parts.append(folded("Priors", table(model.priors()[["prior", "of"]])))
    return card(repr(model), *parts)


def _leading(model: Any) -> list[str]:
    kind = offers(model).kind
    if kind == "subcategories":
        return [paragraph("It has no effect for each feature: see top_instances(X).")]
    if kind == "average":
        weights = ", ".join(f"{name} {weight:.2f}" for name, weight in model.weights_.items())
        return [paragraph(f"Members' weights: {weights}."), *_leading(model.members_["linear"])]
    leading = most_relevant(model.feature_relevance()).head(_LEADING)
    if kind == "kernel":
        shown = _with_intervals(leading, "weight", ["mean", "lower", "upper"])
        return [paragraph("The leading landmarks; see prototypes():"), table(shown)]
    shown = _with_intervals(leading, "effect", ["effect", "effect_lower", "effect_upper"])
    selected = np.atleast_2d(model.support_).any(axis=0).sum()
    caption = (
        f"The leading features, of which {selected} are selected. An effect is "
        f"the change in an instance's {scale_of(model)}, per standard deviation:"
    )
    parts = [paragraph(caption), table(shown.assign(selected=leading["selected"]))]
    return [*parts * bool(len(leading)), paragraph(why_none(model))]


def _with_intervals(rows: pd.DataFrame, name: str, columns: list[str]) -> pd.DataFrame:
    values = rows[columns].to_numpy()
    texts = [(f"{point:.3g}", f"{lower:.3g} to {upper:.3g}") for point, lower, upper in values]
    shown = pd.DataFrame(texts, rows.index, [name, "90% interval"])
    return shown if (values[:, 1] < values[:, 2]).any() else shown[[name]]  # A point estimate.
