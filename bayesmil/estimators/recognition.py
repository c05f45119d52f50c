"""Whether a fitted model was trained on some bags, or on their patients."""

from typing import Any

import numpy as np

from bayesmil.bags import Bags
from bayesmil.data.fingerprints import fingerprints
from bayesmil.data.seen import name_digests
from bayesmil.data.sketches import Sketches


def seen_in_training(model: Any, bags: Bags) -> np.ndarray:
    """Which bags have the values of a training bag, whatever their ids."""
    bags = model._aligned(bags)
    found = np.zeros(len(bags), bool) if model._seen is None else model._seen.has_content(bags)
    if model._fingerprints is not None:
        found |= np.isin(fingerprints(bags), model._fingerprints)
    return found


def training_names(model: Any) -> np.ndarray:
    """Their `name_digests`. Files of formats 1 and 2 have the ids themselves."""
    if model._names is not None:
        return model._names
    ids = model.idata_["observed_data"]["bag"].to_series().astype(str)
    ids = ids.str.replace(r"( \(.*\))?( #\d+)?$", "", regex=True)  # As `bag_labels` added them.
    return name_digests(Bags(np.ones((len(ids), 1, 1)), ids=ids))


def inherit_training(model: Any, source: Any, bags: Bags) -> None:
    """A model that was fitted to `bags` under the prior of `source` has seen its bags too."""
    if source._seen is not None:
        model._seen = source._seen.extended(Sketches.of(bags, source._seen.gain))
    model._names = np.union1d(model._names, training_names(source))
    model._fingerprints = source._fingerprints
