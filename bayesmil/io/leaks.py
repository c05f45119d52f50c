"""Find features that give the labels away."""

from itertools import pairwise
from pathlib import Path

import numpy as np

from bayesmil.bags import Bags
from bayesmil.bags.fields import take
from bayesmil.data.access import dense, is_sparse, stack
from bayesmil.io.table import option
from bayesmil.io.unusable import some
from bayesmil.runtime import warn

REMEDY = f"leave it out with {option('ignore')}, or list it in {option('features')}"
# In fewer rows, or bags, a feature too easily looks like a counter or a label by chance.
ENOUGH = 6


def check_leaks(
    path: Path | str, bags: Bags, y: np.ndarray, titles: list[str], *, strict: bool
) -> None:
    """Warn of features that look like labels. If `strict`, a copy of `y` is an error."""
    if set(y.tolist()) != {0, 1} or bags.sizes.sum() < ENOUGH:
        return
    if is_sparse(bags):
        if not len(kept := _common(bags, y)):
            return
        rows, ends = stack(bags)[:, kept], np.cumsum([0, *bags.sizes])
        bags, titles = bags._with_values(rows[a:b] for a, b in pairwise(ends)), take(titles, kept)
    low, high = np.array([(x.min(axis=0), x.max(axis=0)) for x in map(dense, bags)]).swapaxes(0, 1)
    beyond = ((high > high[y == 0].max(axis=0)) | (low < low[y == 0].min(axis=0)))[y == 1]
    constant, telling = (low == high).all(axis=0), beyond.mean(axis=0) >= 0.9
    found: dict[str, list[str]] = {"the instances": [], "the bags": []}
    for k in np.flatnonzero(constant | telling):
        two_valued = constant[k] and len(np.unique(low[:, k])) == 2
        if two_valued and beyond[:, k].all() and strict:
            raise ValueError(f"{path}: {titles[k]} is a copy of the label; {REMEDY}")
        if two_valued and bags.sizes.max() > 1 and titles.count(titles[k]) <= 2:
            found["the bags"].append(titles[k])
        elif telling[k] and min(len(beyond), len(y) - len(beyond)) >= ENOUGH / 2:
            negatives = np.concatenate([dense(bag[:, [k]]) for bag in bags[y == 0]])
            if len(negatives) >= ENOUGH and len(np.unique(negatives)) <= 2:
                found["the instances"].append(titles[k])
    for whom, columns in found.items():
        if columns:
            listed = some(dict.fromkeys(columns), 100)
            warn(f"{path}: {listed} may label {whom}, which would leak the answer; {REMEDY}")


def _common(bags: Bags, y: np.ndarray) -> np.ndarray:
    """The features of sparse bags that occur in half of one class's. Others tell no label."""
    found = []
    for own in (bags[y == 0], bags[y == 1]):
        columns, counts = np.unique(
            np.hstack([np.unique(b.indices) for b in own]), return_counts=True
        )
        found.append(columns[2 * counts >= len(own)])
    return np.union1d(*found)
