"""What the commands say of covariates."""

import argparse
from typing import Any

from bayesmil.bags import Bags
from bayesmil.bags.covariates import has_levels
from bayesmil.cli.splits import for_fitting
from bayesmil.estimators.covariates import effect_columns, estimated_effects
from bayesmil.estimators.offers import outcome_of


def describe_covariates(bags: Bags, args: argparse.Namespace) -> None:
    """Each one's kind, and how many of its values are missing."""
    if (covariates := for_fitting(bags[:], None, args).covariates) is None:
        return
    parts = []
    for name, values in covariates.items():
        kind = f"{values.nunique()} levels" if has_levels(values) else "a number"
        missing = values.isna().sum()
        parts.append(f"{name} ({kind}" + f", missing in {missing}" * bool(missing) + ")")
    print(f"  covariates: {'; '.join(parts)}")


def print_effects(model: Any) -> None:
    if (table := estimated_effects(model)) is None:
        return
    kind = outcome_of(model).ratio
    name, (point, *ends) = effect_columns(model)
    shown = table[[point, "against", "bags"]].rename(columns={point: name})
    shown.insert(1, "90% interval", [f"{a:.3g} to {b:.3g}" for a, b in table[ends].to_numpy()])
    print("\nCovariates" + (f", with the {kind} of {outcome_of(model).ratio_of}" if kind else ""))
    print(shown.rename_axis([None] * shown.index.nlevels).to_string(float_format="{:.3g}".format))
