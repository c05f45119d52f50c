"""Read format 1, which was released at commit 903584a. The names that it reads are frozen.

Such a file has a JSON manifest, beside the arrays and trees that the manifest names. A value is
JSON, or an object with one of these keys: ``array``, ``objects`` (an object array's items),
``tuple``, ``dict``, ``tree``, ``random_state``, ``generator`` or ``class``. A class is an estimator
with all its attributes, or one of the posteriors of that release, which become today's here.
"""

import json
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import numpy as np
import xarray as xr

from bayesmil.data.scaling import Scaling
from bayesmil.data.tasks import Tasks
from bayesmil.inference.posteriors.average import Average
from bayesmil.inference.posteriors.draws import Draws
from bayesmil.models.model import BagFunction
from bayesmil.models.poolings.generalised_mean import GeneralisedMean
from bayesmil.models.poolings.noisy_or import NoisyOr
from bayesmil.models.predictors.linear import Linear
from bayesmil.models.predictors.rbf import RBF, Basis
from bayesmil.models.predictors.subcategories import Subcategories
from bayesmil.storage import settings
from bayesmil.storage.legacy.posteriors import Linearised, Mixture
from bayesmil.storage.schema import ESTIMATORS


def read_model(group: xr.DataTree, at_root: xr.DataTree) -> Any:
    """From the file's group "bayesmil", and the tree at its root."""
    trees = {name: child.copy() for name, child in group.children.items()}
    arrays = {str(name): array.to_numpy() for name, array in group.data_vars.items()}
    manifest = json.loads(arrays["manifest"].tobytes())
    return _Manifest(arrays, trees | {group.attrs["root_tree"]: at_root}).decode(manifest)


@dataclass(frozen=True)
class _Manifest:
    arrays: dict[str, np.ndarray]
    trees: dict[str, xr.DataTree]

    def decode(self, value: Any) -> Any:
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
                return settings.random_state(self.decode(state))
            case {"generator": state}:
                return settings.generator(self.decode(state))
            case {"class": tag, "settings": given} if tag in _MIGRATIONS:
                return _MIGRATIONS[tag](**self.decode(given))
            case {"class": tag, "settings": given, "state": state}:
                return _estimator(tag, self.decode(given), self.decode(state))
        return value


def _estimator(tag: str, given: dict[str, Any], state: dict[str, Any]) -> Any:
    module, name = ESTIMATORS[tag].home.split(":")
    built = getattr(import_module(module), name)(**given)
    if "_predictive" in state:
        state |= {"_posterior": state.pop("_predictive"), "_positive": 1}
    state.pop("_learned_prior", None)  # A transfer now reads the draws.
    vars(built).update(state)
    if hasattr(built, "memory"):
        built.memory = None
    if getattr(built, "features", "default") not in ("default", "rnfl"):
        built.input_size = "configured"  # Its model was fitted to features made at that size.
    return built


def _noisy_or(scalings: list[Scaling]) -> BagFunction:
    return BagFunction(Linear(Scaling.of_tasks(scalings)), NoisyOr())


def _network(scaling: Scaling, count: int) -> BagFunction:
    return BagFunction(Subcategories(Scaling.of_tasks([scaling]), count), GeneralisedMean())


def _by_task(names: np.ndarray, members: list[Any]) -> Draws:
    function = _noisy_or([member.function.predictor.scaling[0] for member in members])
    theta = np.concatenate([member.theta for member in members], axis=2)
    if not isinstance(members[0], Linearised):
        return Draws(function, Tasks(names), theta)
    mode = np.concatenate([member.mode for member in members])
    factor = Linearised.stacked([member.factor[0] for member in members])
    return Linearised(function, Tasks(names), theta, mode, factor)


def _on_basis(basis: Basis, task_names: np.ndarray | None, linear: Any) -> Draws:
    predictor = RBF(linear.function.predictor.scaling, basis)
    return replace(linear, function=BagFunction(predictor, NoisyOr()))


# A vector of parameters was (w, b, c) or (M, w, b, log r), which is the order of today's layouts.
_MIGRATIONS: dict[str, Any] = {
    "Scaling": lambda center, gain, log_size: Scaling(center, gain, log_size),
    "KernelBasis": lambda scalings, landmarks, length, whitening: Basis(
        Scaling.of_tasks(scalings), landmarks, length, whitening
    ),
    "SampledNoisyOr": lambda scaling, draws: Draws(
        _noisy_or([scaling]), Tasks(), draws[:, :, None]
    ),
    "GaussianNoisyOr": lambda scaling, mode, factor, draws: Linearised(
        _noisy_or([scaling]), Tasks(), draws[:, :, None], mode[None], factor[None]
    ),
    "SampledNetwork": lambda scaling, n_subcategories, draws: Draws(
        _network(scaling, n_subcategories), Tasks(), draws[:, :, None]
    ),
    "NetworkModes": lambda scaling, n_subcategories, modes, slope, draws: Mixture(
        _network(scaling, n_subcategories), Tasks(), draws[:, :, None], modes, slope
    ),
    "ByTask": _by_task,
    "OnBasis": _on_basis,
    "Average": lambda members, weights, sharpening: Average(members, weights, sharpening),
}
