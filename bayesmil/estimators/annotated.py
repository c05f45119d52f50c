"""Judge annotations before a calibration, and say which bags it covers."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import column_or_1d

from bayesmil.bags import Bags
from bayesmil.bags.matrices import listing
from bayesmil.bags.words import is_missing
from bayesmil.data.fingerprints import fingerprints
from bayesmil.data.tasks import Tasks
from bayesmil.inference.posteriors.calibrated import Calibration
from bayesmil.outcomes.reading import check_order
from bayesmil.runtime import warn

_FEW_BAGS, _FEW_INSTANCES = 5, 10
"""With fewer, how bags differ, or where the classes part, comes mostly from the prior."""


def labelled_fingerprints(hashes: np.ndarray, y: np.ndarray | int) -> np.ndarray:
    """Each bag's fingerprint, with its 0/1 label as one more bit."""
    return 2 * hashes + y


def bag_status(
    estimator: Any, bags: Bags, tasks: Tasks, labels: list[np.ndarray], y: ArrayLike | None
) -> np.ndarray:
    """1 for an annotated bag that is positive, NaN for one that may be, and 0 for the others.

    It warns of annotations that are few or contradict a label, and refuses those of one class.
    """
    ones, zeros = (np.array([(values == k).sum() for values in labels]) for k in (1, 0))
    if not (annotated := ones + zeros > 0).any():
        raise ValueError("No instance is annotated: give 1 or 0 for those of a few positive bags.")
    known = _remembered(estimator, bags) if y is None else _given(estimator, bags, y)
    for fault, which in {
        "labelled negative, but has an instance annotated as positive": (known == 0) & (ones > 0),
        "labelled positive, but has only negative instances": (known == 1) & (zeros == bags.sizes),
    }.items():
        if which.any():
            warn(
                f"Annotations contradict a bag's label: bag {listing(bags.ids[which])} is {fault}. "
                "The annotations were followed."
            )
    status = np.select([ones > 0, ~annotated | (zeros == bags.sizes)], [1.0, 0.0], known)

    names = [None] if tasks.names is None else tasks.names.tolist()
    bare = []
    for name, members in zip(names, tasks.members(bags), strict=True):
        if annotated[members].any():
            whose = f" of task {name!r}" if len(names) > 1 else ""
            _check_amount(ones[members], zeros[members], status[members], whose)
        else:
            bare.append(name)
    if bare:
        warn(f"Task {listing(bare)} has no annotations, so its instances are not calibrated.")
    return status


def calibrated(estimator: Any, bags: Bags) -> np.ndarray:
    """Whether the estimator has a calibration for each bag's task."""
    if (calibration := estimator._calibration) is None:
        return np.zeros(len(bags), dtype=bool)
    return calibration.n_bags[calibration.tasks.index(bags)] > 0


def calibration_of(estimator: Any, bags: Bags) -> Calibration:
    """For `predict_share`, which has no answer without one."""
    if (covered := calibrated(estimator, bags)).all():
        return estimator._calibration
    whose = ""
    if estimator._calibration is not None and bags.tasks is not None:
        whose = f" in task {listing(np.unique(bags.tasks[~covered]))}"
    raise ValueError(
        f"Labels of yes and no cannot tell the share of positive instances{whose}. Annotate about "
        'ten positive bags for calibrate_instances, or fit MILRegressor("share") to known shares.'
    )


def _check_amount(ones: np.ndarray, zeros: np.ndarray, status: np.ndarray, whose: str) -> None:
    n_bags, positive, negative = (status == 1).sum(), ones.sum(), zeros[status != 0].sum()
    if not positive or not zeros.any():
        raise ValueError(
            f"The annotations{whose} are of one class only: all are {int(positive > 0)}. Annotate "
            "both the positive and the negative instances of a few positive bags."
        )
    if not negative:
        raise ValueError(
            f"Within positive bags, the annotations{whose} are of one class only: all are 1. "
            "Annotate their negative instances too, since negative bags say nothing of the share."
        )
    if n_bags < _FEW_BAGS or min(positive, negative) < _FEW_INSTANCES:
        warn(
            f"Too few annotations{whose} for a firm calibration: {positive} positive and "
            f"{negative} negative instances in {n_bags} positive bag{'s' * int(n_bags > 1)}. It "
            f"leans on its prior below {_FEW_BAGS} such bags or {_FEW_INSTANCES} instances of each "
            "class."
        )


def _remembered(estimator: Any, bags: Bags) -> np.ndarray:
    """The 0/1 label of each training bag. NaN for other bags, and for those that had both."""
    if estimator._labelled is None:
        return np.full(len(bags), np.nan)
    hashes = fingerprints(bags)
    negative, positive = (
        np.isin(labelled_fingerprints(hashes, k), estimator._labelled) for k in (0, 1)
    )
    return np.where(negative != positive, positive, np.nan)


def _given(estimator: Any, bags: Bags, y: ArrayLike) -> np.ndarray:
    """1 for the positive class, 0 for the other, and NaN for a missing label."""
    check_order(y, bags)
    values, classes = column_or_1d(np.asarray(y, dtype=object)), estimator.classes_.tolist()
    if len(values) != len(bags):
        raise ValueError(f"y has {len(values)} labels, but there are {len(bags)} bags.")
    present = ~is_missing(values)
    if strange := [value for value in dict.fromkeys(values[present]) if value not in classes]:
        raise ValueError(f"y holds {listing(strange)}, but the classes are {listing(classes)}.")
    known = np.full(len(bags), np.nan)
    known[present] = values[present] == estimator.positive_
    return known
