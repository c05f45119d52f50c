"""Lay a fitted model out as the groups of a file, by the schema."""

import json
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from bayesmil.storage import first_layer, settings
from bayesmil.storage.schema import ESTIMATORS, KINDS, Variable, group_name

_SEPARATELY = {"idata_", "members_", "_posterior", "_metadata_request", "_source", "_sharpens"}


type Groups = dict[str, xr.Dataset]
"""By path, which is empty for the top one. Nested `DataTree`s would be copied at every level."""


def model_groups(model: Any, at_root: xr.DataTree | None) -> Groups:
    """An estimator's group, with `state`, and any `idata` and `members`.

    The `idata_` that is `at_root` of the file is not repeated. A ``memory`` setting is left out: it
    names a folder on one machine, which a loaded model would write to and unpickle from.
    """
    kind = _kind_of(model, tuple(ESTIMATORS))
    given = model.get_params(deep=False)
    if callable(given.get("features")):
        raise ValueError(
            f"A model file holds no code, so it cannot store features={model.features!r}. "
            "Save the pipeline's last step alone, and rebuild the PatchExtractor in your code."
        )
    _warn_of_unsaved(model, kind, {*given})
    given.pop("memory", None)
    members = given.pop("steps", None) or list(vars(model).get("members_", {}).items())
    # A step may also be None or "passthrough", which is kept beside its name.
    plain = [member is None or isinstance(member, str) for _, member in members]
    names = [pair if kept else pair[:1] for pair, kept in zip(members, plain, strict=True)]
    attrs = {"settings": json.dumps(settings.encode(given)), "members": json.dumps(names)}
    groups = {"": xr.Dataset(attrs=attrs)} | below("/state", _part_groups(model, kind))
    for k in np.flatnonzero(np.logical_not(plain)):
        groups |= below(f"/member_{k}", model_groups(members[k][1], at_root))
    first_layer.leave_out(groups, idata := vars(model).get("idata_"))
    if idata is not None and idata is not at_root:
        groups |= below("/idata", groups_of(idata))
    return groups


def groups_of(tree: xr.DataTree) -> Groups:
    return {path.rstrip("/"): group for path, group in tree.to_dict().items()}


def below(path: str, groups: Groups) -> Groups:
    return {path + own: group for own, group in groups.items()}


def _kind_of(value: Any, allowed: tuple[str, ...]) -> str:
    home = f"{type(value).__module__}:{type(value).__name__}"
    for kind in allowed:
        if KINDS[kind].home == home:
            return kind
    raise ValueError(
        f"A model file holds no code, so it cannot store {value!r}. It takes a bayesmil "
        "estimator (a search's best_estimator_, say), alone or after a PatchExtractor."
    )


def _warn_of_unsaved(model: Any, kind: str, given: set[str]) -> None:
    saved = {variable.attribute.split(".")[0] for variable in KINDS[kind].variables.values()}
    saved |= {*KINDS[kind].parts, *KINDS[kind].optional_parts}
    if others := sorted(set(vars(model)) - saved - given - _SEPARATELY):
        message = f"A model file has no place for the attributes {others}, which are not saved."
        warnings.warn(message, UserWarning, stacklevel=4)


def _part_groups(value: Any, kind: str) -> Groups:
    schema, variables = KINDS[kind], {}
    for name, variable in schema.variables.items():
        if (found := variable.coded[0](_attribute(value, variable.attribute))) is not None:
            variables[name] = _stored(np.asarray(found), variable)
    for name, vector in schema.vectors.items():
        layout = value.function.layout
        for key, array in layout.split(getattr(value, vector.attribute)).items():
            variables[f"{name}_{key}"] = _stored(array, vector.of(layout.dims[key]))
    present = {name: kinds for name, kinds in schema.optional_parts.items() if getattr(value, name)}
    groups = {"": xr.Dataset(variables, attrs={"kind": kind})}
    for name, allowed in {**schema.parts, **present}.items():
        part = getattr(value, name)
        groups |= below(f"/{group_name(name)}", _part_groups(part, _kind_of(part, allowed)))
    return groups


def _attribute(value: Any, path: str) -> Any:
    for name in path.split("."):
        value = value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)
    return value


def _stored(array: np.ndarray, variable: Variable) -> xr.Variable:
    """netCDF has one type of text, and NumPy two."""
    attrs = (
        {"text": "object" if array.dtype == object else "str"} if array.dtype.kind in "OU" else {}
    )
    return xr.Variable(variable.dims_of(array.ndim), array, attrs)
