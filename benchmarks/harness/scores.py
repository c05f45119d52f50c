"""Score intervals against the truth."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

PROB = 0.9


def interval_scores(table: pd.DataFrame, truth: ArrayLike) -> np.ndarray:
    """Whether each 90% interval holds the truth, its width, and its score: shape (3, intervals).

    The score is the width plus 20 times any miss (Gneiting and Raftery 2007). Lower is better, and
    neither a useless width nor a false precision is rewarded.
    """
    lower, upper = table["lower"].to_numpy(), table["upper"].to_numpy()
    miss = np.maximum(lower - truth, 0) + np.maximum(truth - upper, 0)
    return np.array([miss == 0, upper - lower, upper - lower + 2 / (1 - PROB) * miss])


def interval_cell(coverage: float, width: float, score: float) -> str:
    """The three side by side."""
    return f"{coverage:.1%}, {width:.3f}, {score:.3f}"
