"""A model's priors as a table, which a fit leaves in the attributes of its `idata_`."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from bayesmil.bags.matrices import listing
from bayesmil.models.model import Model
from bayesmil.models.priors.described import Described, Scales
from bayesmil.settings import check_range


def scales_of(settings: Any) -> Scales:
    """An estimator's `prior_scales`, if it has any, with names in any letter case."""
    if not isinstance(given := getattr(settings, "prior_scales", None) or {}, Mapping):
        raise ValueError(f"prior_scales must be a dict, such as {{'intercept': 2}}; got {given!r}.")
    for name, scale in given.items():
        check_range(f"prior_scales[{name!r}]", scale, 1e-6, 1e6, closed=True)
    scales = {str(name).casefold(): float(scale) for name, scale in given.items()}
    if len(scales) < len(given):
        raise ValueError(f"prior_scales has a name twice, in two spellings: {listing([*given])}.")
    return scales


def priors_of(model: Model[Any], scales: Scales, tails: float | None = None) -> str:
    """As JSON. It refuses a scale for a name that the model lacks, or has twice."""
    prior = model.prior if tails is None else replace(model.prior, tails=tails)
    rows = [*prior.described().items(), *prior.effects.described(model.function.coding).items()]
    if model.likelihood.plain.unit != (0, 1):
        rows.append(("(units)", Described("", "all logits are values, in sds of the label")))
    known = [name for name, row in rows if row.scale is not None]
    for name in scales:
        if (count := [own.casefold() for own in known].count(name)) != 1:
            fault = "both a parameter and a covariate" if count else "not in this model"
            raise ValueError(
                f"prior_scales names {name!r}, which is {fault}. It has "
                f"{listing(known, len(known))}."
            )
    return json.dumps([(name, *row) for name, row in rows])


def priors_table(model: Any) -> pd.DataFrame:
    """For `priors`."""
    if members := getattr(model, "members_", None):
        tables = {name: priors_table(member) for name, member in members.items()}
        return pd.concat(tables, names=["member"]) if len(tables) > 1 else tables.popitem()[1]
    if "priors" not in model.idata_.attrs:
        raise ValueError(
            "This model records no priors: it is a point estimate, has a posterior of your own, or "
            "is from an earlier release."
        )
    rows = json.loads(model.idata_.attrs["priors"])
    table = pd.DataFrame(rows, columns=["name", *Described._fields])
    return table.set_index("name").astype({"scale": float})
