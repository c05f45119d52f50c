"""What the commands say of covariates."""

import argparse
from typing import Any

import numpy as np

from bayesmil.bags import Bags
from bayesmil.bags.covariates import has_levels
from bayesmil.cli.outcome import outcome_model
from bayesmil.estimators.covariates import coding_of, effect_columns
from bayesmil.estimators.offers import outcome_of


def describe_covariates(bags: Bags) -> None:
    """Each one's kind, and how many of its values are missing."""
    if bags.covariates is None:
        return
    parts = []
    for name, values in bags.covariates.items():
        kind = f"{values.nunique()} levels" if has_levels(values) else "a number"
        missing = values.isna().sum()
        parts.append(f"{name} ({kind}" + f", missing in {missing}" * bool(missing) + ")")
    print(f"  covariates: {'; '.join(parts)}")


def print_effects(model: Any) -> None:
    if coding_of(model) is None:
        return
    table, kind = model.covariate_effects(), outcome_of(model).ratio
    name, (point, *ends) = effect_columns(model)
    shown = table[[point, "against", "bags"]].rename(columns={point: name})
    shown.insert(1, "90% interval", [f"{a:.3g} to {b:.3g}" for a, b in table[ends].to_numpy()])
    print("\nCovariates" + (f", with the {kind} of {outcome_of(model).ratio_of}" if kind else ""))
    print(shown.rename_axis([None] * shown.index.nlevels).to_string(float_format="{:.3g}".format))


def from_covariates(args: argparse.Namespace, bags: Bags, y: Any, outcome: Any) -> tuple[Any, Bags]:
    """A regression on them alone, under the same prior; and bags whose instances are all alike."""
    blanks = [np.zeros((size, 1)) for size in outcome.baseline_sizes(bags)]
    blank = Bags(
        blanks, tasks=bags.tasks, groups=bags.groups, covariates=bags.covariates, padded=False
    )
    plain = dict.fromkeys(("model", "focus", "kernel", "prior", "margin", "loss", "subcategories"))
    plain["successor"] = plain["smoothing"] = None
    plain |= {"n_features": None, "share_mean": False, "inference": "laplace", "bag_size": "ignore"}
    plain["pooling"] = "mean" if "pooling" in outcome.flags else None
    model = outcome_model(argparse.Namespace(**vars(args) | plain), blank, y)
    getattr(model, "estimator", model).set_params(precision=1.0)
    return model, blank
