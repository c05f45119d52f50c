"""Whether a fitted model was trained on some bags, or on their patients."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesmil.bags import Bags
from bayesmil.data.fingerprints import fingerprints
from bayesmil.data.seen import name_digests
from bayesmil.data.sketches import Sketches

_FEW_BAGS = 20
"""Fewer cannot show any other bag to be unusual."""


def seen_in_training(model: Any, bags: Bags) -> np.ndarray:
    """Which bags have the values of a training bag, whatever their ids."""
    bags = model._aligned(bags)
    found = np.zeros(len(bags), bool) if model._seen is None else model._seen.has_content(bags)
    if model._fingerprints is not None:
        found |= np.isin(fingerprints(bags), model._fingerprints)
    return found


def inherited(source: Any, bags: Bags, inputs: Any) -> dict[str, Any]:
    """For a fit that starts from `source`, and so has seen that one's bags too."""
    found = {"_names": np.union1d(name_digests(bags), source._names)}
    if source._seen is not None:
        found["_seen"] = source._seen.extended(Sketches.of(bags, source._seen.gain))
    theirs, tasks = source._posterior.inputs
    alike = len(tasks) == 1 and (theirs.gain[0] == inputs.gain[0])[theirs.varies[0]].all()
    if len(bags) < _FEW_BAGS and source._ranges and alike:
        first = {name: values[:1] for name, values in vars(source._ranges).items()}
        found |= {"_novelty": source._novelty, "_ranges": replace(source._ranges, **first)}
    return found | {"_fingerprints": source._fingerprints}
