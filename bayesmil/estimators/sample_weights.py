"""Bags that stand for several, or for none."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing, check_consistent_length

from bayesmil.bags import Bags
from bayesmil.bags.matrices import listing
from bayesmil.outcomes.reading import check_order


def weighted(bags: Bags, y: Any, sample_weight: Any) -> tuple[Bags, Any]:
    """The bags with their weights, and their labels, without those whose weight is zero."""
    weights = np.array(sample_weight, dtype=float)
    weights = np.full(len(bags), weights) if weights.ndim == 0 else weights
    if weights.shape != (len(bags),):
        raise ValueError(f"sample_weight needs one number for each of {len(bags)} bags.")
    check_order(sample_weight, bags, "sample_weight")
    if (bad := ~np.isfinite(weights) | (weights < 0)).any():
        raise ValueError(
            f"sample_weight must be finite and not negative, but bag {listing(bags.ids[bad])} "
            f"has {listing(weights[bad])}."
        )
    if not (kept := weights > 0).any():
        raise ValueError("Every sample_weight is zero: at least one weight must be positive.")
    if not kept.all():
        check_consistent_length(weights, y := pd.DataFrame(y) if isinstance(y, Mapping) else y)
        check_order(y, bags)
        y = _safe_indexing(y, np.flatnonzero(kept))
    bags = bags[kept]
    bags._weights = None if (weights[kept] == 1).all() else weights[kept]
    return bags, y
