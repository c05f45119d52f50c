"""An estimator's settings as JSON, and back.

A value is JSON, or an object with one of the keys ``tuple``, ``dict``, ``array``, ``random_state``,
``generator`` and ``estimator``.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesmil.storage.schema import ESTIMATORS

_KINDS = {kind.home: name for name, kind in ESTIMATORS.items() if "positive" in kind.variables}
"""The classifiers, which `MultiClassMIL` may have as a setting."""


def encode(value: Any) -> Any:
    """`value` as JSON."""
    match value:
        case np.generic():
            return value.item()
        case None | bool() | int() | float() | str():
            return value
        case list():
            return [encode(item) for item in value]
        case tuple():
            return {"tuple": encode(list(value))}
        case Mapping():
            return {"dict": {key: encode(item) for key, item in value.items()}}
        case np.ndarray():
            return {"array": encode(value.tolist()), "dtype": value.dtype.str}
        case np.random.RandomState():
            return {"random_state": encode(value.get_state())}
        case np.random.Generator() if type(value.bit_generator) is np.random.PCG64:
            return {"generator": encode(value.bit_generator.state)}
    if kind := _KINDS.get(f"{type(value).__module__}:{type(value).__name__}"):
        return {"estimator": kind, "settings": encode(value.get_params(deep=False))}
    raise ValueError(f"A model file holds no code, so it cannot store the setting {value!r}.")


def decode(value: Any) -> Any:
    """The inverse of `encode`."""
    match value:
        case list():
            return [decode(item) for item in value]
        case {"tuple": items}:
            return tuple(decode(items))
        case {"dict": items}:
            return {key: decode(item) for key, item in items.items()}
        case {"array": items, "dtype": dtype}:
            return np.array(items, dtype=dtype)
        case {"random_state": state}:
            return random_state(decode(state))
        case {"estimator": kind, "settings": given} if kind in _KINDS.values():
            return ESTIMATORS[kind].cls(**decode(given))
        case {"generator": state}:
            return generator(decode(state))
    return value


def random_state(state: Any) -> np.random.RandomState:
    restored = np.random.RandomState()
    restored.set_state(state)
    return restored


def generator(state: Any) -> np.random.Generator:
    restored = np.random.Generator(np.random.PCG64())
    restored.bit_generator.state = state
    return restored
