"""Whether a fitted model was trained on some bags, or on their patients."""

from typing import Any

import numpy as np

from bayesmil.bags import Bags
from bayesmil.data.fingerprints import fingerprints
from bayesmil.data.sketches import Sketches


def seen_in_training(model: Any, bags: Bags) -> np.ndarray:
    """Which bags have the values of a training bag, whatever their ids."""
    bags = model._aligned(bags)
    found = np.zeros(len(bags), bool) if model._seen is None else model._seen.has_content(bags)
    if model._fingerprints is not None:
        found |= np.isin(fingerprints(bags), model._fingerprints)
    return found


def inherited(estimator: Any, problem: Any, fitted: Any) -> dict[str, Any]:
    """For a fit that starts from a source, and so has seen that one's bags too."""
    source = estimator._source
    found = {"_names": np.union1d(fitted["_names"], source._names)}
    if source._seen is not None:
        found["_seen"] = source._seen.extended(Sketches.of(problem.bags, source._seen.gain))
    return found | {"_fingerprints": source._fingerprints}
