"""What the commands say of covariates."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from bayesmil.bags import Bags
    from bayesmil.estimators.folds import Fold


def describe_covariates(bags: Bags) -> None:
    """Each one's kind, and how many of its values are missing."""
    from bayesmil.bags.covariates import has_levels

    if bags.covariates is None:
        return
    parts = []
    for name, values in bags.covariates.items():
        kind = f"{values.nunique()} levels" if has_levels(values) else "a number"
        missing = values.isna().sum()
        parts.append(f"{name} ({kind}" + f", missing in {missing}" * bool(missing) + ")")
    print(f"  covariates: {'; '.join(parts)}")


def print_effects(model: Any) -> None:
    from bayesmil.estimators.covariates import RATIO_OF, coding_of, effect_columns, ratio_of

    if coding_of(model) is None:
        return
    table, kind = model.covariate_effects(), ratio_of(model)
    name, (point, *ends) = effect_columns(model)
    shown = table[[point, "against", "bags"]].rename(columns={point: name})
    shown.insert(1, "90% interval", [f"{a:.3g} to {b:.3g}" for a, b in table[ends].to_numpy()])
    print("\nCovariates" + (f", with the {kind} of {RATIO_OF[kind]}" if kind else ""))
    print(shown.rename_axis([None] * shown.index.nlevels).to_string(float_format="{:.3g}".format))


def proba_from_covariates(
    bags: Bags, y: NDArray[Any], folds: list[Fold], seed: int
) -> NDArray[Any]:
    """Held-out probabilities from a logistic regression on them alone, under the same prior."""
    import numpy as np

    from bayesmil.bags import Bags
    from bayesmil.diagnostics.folds import class_proba, in_bag_order, map_folds
    from bayesmil.estimators.mirvm import MIRVM
    from bayesmil.estimators.multitask import MultiTaskMIRVM

    blank = Bags(np.zeros((len(y), 1, 1)), tasks=bags.tasks, covariates=bags.covariates)
    kind = MIRVM if bags.tasks is None else MultiTaskMIRVM
    model = kind(inference="laplace", precision=1.0, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # It shows no intervals.
        return in_bag_order(map_folds(class_proba, model, blank, y, folds), folds)[:, 1]
