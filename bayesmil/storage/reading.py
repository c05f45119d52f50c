"""Build a model from the groups of format 2 or 3, checking each against the schema."""

import json
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr

from bayesmil.storage import first_layer, settings
from bayesmil.storage.schema import ESTIMATORS, KINDS, Variable, group_name


class UnknownError(ValueError):
    """The file holds something that only a later release can use."""


def read_model(group: xr.DataTree, at_root: xr.DataTree) -> Any:
    """The inverse of `writing.model_groups`. A setting that the file lacks takes its default."""
    names = json.loads(group.attrs["members"])
    _refuse_others(group, {"state", "idata", *(f"member_{k}" for k in range(len(names)))})
    members = [
        (name, plain[0] if plain else read_model(group.children[f"member_{k}"], at_root))
        for k, (name, *plain) in enumerate(names)
    ]
    reader = _Reader([member._posterior for _, member in members if hasattr(member, "_posterior")])
    idata = group.children["idata"].copy() if "idata" in group.children else at_root
    first_layer.put_back(group.children["state"], idata)
    cls, state = reader.state(group.children["state"], tuple(ESTIMATORS))
    given = settings.decode(json.loads(group.attrs["settings"]))
    given.pop("memory", None)
    if unknown := set(given) - set(cls._get_param_names()):
        raise UnknownError(f"the setting {unknown.pop()!r}")
    if "n_features_in_" not in state:
        model = cls(**given, **({"steps": members} if members else {}))
    else:
        model = cls(**given)
        state["idata_"] = idata
        state |= {"members_": dict(members)} if members else {}
    vars(model).update(state)
    return model


@dataclass
class _Reader:
    """Reads one estimator, in which a dim has the same size everywhere."""

    posteriors_of_members: list[Any]
    sizes: dict[str, int] = field(default_factory=dict)

    def state(self, group: xr.DataTree, allowed: tuple[str, ...]) -> tuple[Any, dict[str, Any]]:
        """The class that a group stands for, and its attributes."""
        if (kind := group.attrs["kind"]) not in allowed:
            raise UnknownError(f"the kind {kind!r} at {group.path}")
        schema, state = KINDS[kind], dict[str, Any]()
        present = {
            n: k for n, k in schema.optional_parts.items() if group_name(n) in group.children
        }
        parts = {**schema.parts, **present}
        known = {*schema.variables, *(group_name(name) for name in parts)}
        for name, variable in schema.variables.items():
            if name in group.data_vars or not variable.optional:
                array = self._array(group, name, variable)
                attribute, *key = variable.attribute.split(".")
                owner = state.setdefault(attribute, {}) if key else state
                owner[key[0] if key else attribute] = variable.coded[1](
                    array if array.ndim else array.item()
                )
        if "n_features_in_" in state:
            self._check_size("feature", state["n_features_in_"], group.path)
        for name, kinds in parts.items():
            cls, fields = self.state(group.children[group_name(name)], kinds)
            state[name] = cls(**fields)
        for name, vector in schema.vectors.items():
            layout, named = state["function"].layout, {}
            for key, dims in layout.dims.items():
                named[key] = self._array(group, f"{name}_{key}", vector.of(dims))
                known.add(f"{name}_{key}")
            state[vector.attribute] = layout.join(named).astype(named[key].dtype, copy=False)
        if kind == "average":
            state["members"] = self.posteriors_of_members
            self._check_size("member", len(state["members"]), group.path)
        _refuse_others(group, known)
        return schema.cls, state

    def _array(self, group: xr.DataTree, name: str, variable: Variable) -> np.ndarray:
        where = f"{group.path}/{name}"
        if name not in group.data_vars:
            raise ValueError(f"{where} is missing")
        stored = group.data_vars[name]
        array = stored.to_numpy()
        if "text" in stored.attrs:
            array = array.astype(object if stored.attrs["text"] == "object" else str)
        if stored.dims != variable.dims_of(array.ndim) or array.dtype.kind not in variable.values:
            raise ValueError(f"{where} has the dims {stored.dims} and the type {array.dtype}")
        for dim, size in stored.sizes.items():
            self._check_size(str(dim), size, where)
        return array

    def _check_size(self, dim: str, size: int, where: str) -> None:
        if self.sizes.setdefault(dim, size) != size:
            raise ValueError(f"{where} has {size} of {dim!r}, not {self.sizes[dim]}")


def _refuse_others(group: xr.DataTree, known: set[str]) -> None:
    if others := sorted({*map(str, group.data_vars), *group.children} - known):
        raise UnknownError(f"{group.path}/{others[0]}")
