"""Turn a fitted model into JSON plus plain arrays, and back, without pickle.

A value is JSON, or an object with one of these keys: ``array`` (the name of a stored array),
``objects`` (an object array's items), ``tuple``, ``dict``, ``tree`` (names a stored DataTree),
``random_state``, ``generator`` or ``class``. Only the classes listed here are ever built. Their
tags and attribute names are the file format: changing either needs a new format version and a
migration.

A ``memory`` setting is neither stored nor restored: it names a folder on one machine, which a
loaded model would write to and unpickle from.
"""

import dataclasses
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np
import xarray as xr

_CLASSES = {
    "MIRVM": "bayesmil.estimators.mirvm",
    "MultiTaskMIRVM": "bayesmil.estimators.multitask",
    "SCCMIL": "bayesmil.estimators.sccmil",
    "SampledNetwork": "bayesmil.inference.network_predictive",
    "NetworkModes": "bayesmil.inference.network_predictive",
    "Pipeline": "sklearn.pipeline",
    "PatchExtractor": "bayesmil.images.extractor",
    "KernelBasis": "bayesmil.models.kernel",
    "OnBasis": "bayesmil.inference.predictive",
    "AutoMIL": "bayesmil.estimators.automil",
    "Average": "bayesmil.inference.averaging",
    "Scaling": "bayesmil.models.scaling",
    "GaussianNoisyOr": "bayesmil.inference.predictive",
    "SampledNoisyOr": "bayesmil.inference.predictive",
    "ByTask": "bayesmil.inference.predictive",
}


class Codec:
    """Holds the arrays and trees that the JSON refers to."""

    def __init__(
        self,
        arrays: Mapping[str, np.ndarray] | None = None,
        trees: Mapping[str, xr.DataTree] | None = None,
    ) -> None:
        self.arrays, self.trees = dict(arrays or {}), dict(trees or {})
        self._names: dict[int, str] = {}

    def encode(self, value: Any) -> Any:
        """`value` as JSON."""
        match value:
            case np.generic():
                return value.item()
            case None | bool() | int() | float() | str():
                return value
            case list():
                return [self.encode(item) for item in value]
            case tuple():
                return {"tuple": self.encode(list(value))}
            case xr.DataTree():
                return {"tree": self._keep(value, self.trees, "tree")}
            case Mapping():
                return {"dict": {key: self.encode(item) for key, item in value.items()}}
            case np.ndarray() if value.dtype.kind in "OU":
                dtype = "object" if value.dtype == object else "str"
                return {"objects": self.encode(value.tolist()), "dtype": dtype}
            case np.ndarray():
                return {"array": self._keep(value, self.arrays, "array"), "dtype": value.dtype.name}
            case np.random.RandomState():
                return {"random_state": self.encode(value.get_state())}
            case np.random.Generator() if type(value.bit_generator) is np.random.PCG64:
                return {"generator": self.encode(value.bit_generator.state)}
        return self._encode_object(value)

    def _keep(self, value: Any, store: dict[str, Any], kind: str) -> str:
        name = self._names.setdefault(id(value), f"{kind}_{len(store)}")
        store[name] = value
        return name

    def _encode_object(self, value: Any) -> Any:
        tag = type(value).__name__
        if tag == "PatchExtractor" and callable(value.features):
            raise ValueError(
                f"A model file holds no code, so it cannot store features={value.features!r}. "
                "Save the pipeline's last step alone, and rebuild the PatchExtractor in your code."
            )
        if _CLASSES.get(tag) != type(value).__module__:
            raise ValueError(
                f"A model file holds no code, so it cannot store {value!r}. It takes a bayesmil "
                "estimator (a search's best_estimator_, say), alone or after a PatchExtractor."
            )
        if dataclasses.is_dataclass(value):
            settings = {
                field.name: getattr(value, field.name) for field in dataclasses.fields(value)
            }
            state = {}
        else:
            settings = value.get_params(deep=False)
            state = {key: item for key, item in vars(value).items() if key not in settings}
            settings.pop("memory", None)
            state.pop("_metadata_request", None)
        return {"class": tag, "settings": self.encode(settings), "state": self.encode(state)}

    def decode(self, value: Any) -> Any:
        """The inverse of `encode`. A setting that a file lacks takes its default."""
        match value:
            case list():
                return [self.decode(item) for item in value]
            case {"tuple": items}:
                return tuple(self.decode(items))
            case {"dict": items}:
                return {key: self.decode(item) for key, item in items.items()}
            case {"objects": items, "dtype": dtype}:
                return np.array(items, dtype=object if dtype == "object" else str)
            case {"array": name, "dtype": dtype}:
                return self.arrays[name].astype(dtype, copy=False)
            case {"tree": name}:
                return self.trees[name]
            case {"random_state": state}:
                random_state = np.random.RandomState()
                random_state.set_state(self.decode(state))
                return random_state
            case {"generator": state}:
                generator = np.random.Generator(np.random.PCG64())
                generator.bit_generator.state = self.decode(state)
                return generator
            case {"class": tag, "settings": settings, "state": state}:
                built = getattr(import_module(_CLASSES[tag]), tag)(**self.decode(settings))
                vars(built).update(self.decode(state))
                if hasattr(built, "memory"):
                    built.memory = None
                return built
        return value
