"""What a model file holds by default: nothing about any one training bag."""

import copy
from typing import Any

import xarray as xr
from sklearn.pipeline import Pipeline

from bayesmil.bags import Bags
from bayesmil.bags.vocabulary import PATIENT
from bayesmil.bags.words import normalise
from bayesmil.data.coding import CONTRAST, LEVEL, NUMBER, RARE, SEVERAL, patient_covariates
from bayesmil.estimators.base import BagEstimator
from bayesmil.estimators.covariates import coding_of
from bayesmil.estimators.offers import offers
from bayesmil.inference.checks.verdict import as_group

_KEPT_GROUPS = ("posterior", "sample_stats", "log_prior", "evidence_path")
_BY_BAG = ("bag", "region", "group")
_OF_SINGLE_BAGS = ("_left_out", "_labelled", "_origins")
_LEVELS = "levels of the covariate {!r} that single out a bag or a patient"
_NOTE = "Left out. For observed_data and log_likelihood, save with include_training=True."


def without_training(model: Any) -> Any:
    """A copy that predicts the same. Its diagnosis is made now, while the bags are known."""
    if isinstance(model, Pipeline):
        model = copy.copy(model)
        model.steps = [(name, without_training(step)) for name, step in model.steps]
    if not isinstance(model, BagEstimator):
        return model
    check_private(model)
    bare, tree = copy.copy(model), model.idata_
    state: Any = vars(bare)
    for name in _OF_SINGLE_BAGS:
        state.pop(name, None)
    if "members_" in state:
        state["members_"] = {name: without_training(m) for name, m in state["members_"].items()}
    groups = {
        name: tree[name].to_dataset().drop_dims(_BY_BAG, errors="ignore")
        for name in _KEPT_GROUPS
        if name in tree.children
    }
    groups["/"] = xr.Dataset(attrs={**tree.attrs, "training_bags": _NOTE})
    bare.idata_ = xr.DataTree.from_dict(groups | {"diagnosis": as_group(model.diagnose().checks)})
    return bare


def check_private(model: Any) -> None:
    """Refuse a model that cannot predict without something of a single bag or patient."""
    for member in (members := vars(model).get("members_", {})).values():
        check_private(member)
    if not members and offers(model).kind == "kernel" and not model._averaged:
        _refuse("landmarks that may be training instances; a new fit's own are averages")
    if (coding := coding_of(model)) is None:
        return
    for k, (name, kind) in enumerate(zip(coding.covariate.tolist(), coding.kind, strict=True)):
        rare = coding.count[k] == 1 and coding.level[k] != RARE
        personal = normalise(name) in PATIENT if coding.personal is None else coding.personal[k]
        if kind in (LEVEL, CONTRAST) and (rare or personal):
            _refuse(_LEVELS.format(name))
        if kind == NUMBER and coding.count[k] < SEVERAL and coding.center[k]:
            _refuse(f"the only values of the covariate {name!r}")


def check_covariates(bags: Bags) -> None:
    """Refuse, before it is fitted, a model that would name the patients of these bags."""
    for name in patient_covariates(bags):
        _refuse(_LEVELS.format(name))


def _refuse(held: str) -> None:
    raise ValueError(
        f"This model holds {held}. To save it all the same, pass include_training=True "
        "(--include-training), and share the file as you would the data."
    )
