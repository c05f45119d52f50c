"""Notice new data that are far outside the training range, as when they are in other units."""

import numpy as np

from bayesmil.bags import Bags
from bayesmil.bags.matrices import listing
from bayesmil.data.access import first_rows
from bayesmil.data.scaling import Scaling
from bayesmil.data.training import Tasks

_SAMPLE_BAGS, _SAMPLE_ROWS, _SAMPLE_VALUES = 32, 8, 1_000_000
_FAR, _FAR_IN_ONE_BAG = 6, 60
"""In training sds, for a feature's median instance. At most 3% of the training instances lie beyond
the first. A rare feature can put one bag much further, so few bags are allowed more."""
_NARROW, _LEAST_ROWS = 0.02, 20
"""In training sds. Most features of this many instances do not vary so little by chance."""


def unlike_training(bags: Bags, scaling: Scaling, tasks: Tasks) -> str:
    """What is amiss with a sample of the instances, or an empty string."""
    n_rows = int(np.clip(_SAMPLE_VALUES // (_SAMPLE_BAGS * bags.n_features), 1, _SAMPLE_ROWS))
    for task, index in enumerate(tasks.members(bags)):
        if not len(index):
            continue
        with np.errstate(all="ignore"):
            z = scaling[task].transform(first_rows(bags[index], _SAMPLE_BAGS, n_rows))
            distance, spread = np.median(np.abs(z), axis=0), z.std(axis=0)
        if not np.isfinite(spread).all():
            continue  # It is an error, which prediction names.
        names = np.arange(bags.n_features) if bags.feature_names is None else bags.feature_names
        if (far := distance > _FAR + _FAR_IN_ONE_BAG / len(index)).any():
            fault = f"far outside the training range in the features {listing(names[far], 5)}"
        elif len(z) >= _LEAST_ROWS and _mostly_narrow(spread[np.ptp(z, axis=0) > 0]):
            fault = "spread far less than the training data in most features"
        else:
            continue
        return f"These bags are {fault}. Are they in other units? Predictions may be meaningless."
    return ""


def _mostly_narrow(spread: np.ndarray) -> bool:
    return 2 * int((spread < _NARROW).sum()) > len(spread)
