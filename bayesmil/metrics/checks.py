"""Checks of the labels and scores that the measures take."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from bayesmil.bags.words import positive_index


def positive_mask(
    y_true: ArrayLike, pos_label: object = None, *, of_instances: bool = False
) -> NDArray[np.bool_]:
    """Say which labels are positive.

    By default it is the greater, which has the second column of `predict_proba`. For scores
    `of_instances` it is the class that an estimator takes as positive.
    """
    labels = np.asarray(y_true)
    if labels.ndim != 1:
        raise ValueError(f"y_true must hold one label per bag, but has shape {labels.shape}.")
    if (missing := pd.isna(labels)).any():
        raise ValueError(f"y_true has no label for bag {missing.argmax()}.")
    classes = np.unique(labels).tolist()
    if len(classes) != 2:
        raise ValueError(f"y_true must hold two classes, but holds {len(classes)}: {classes[:5]}.")
    if pos_label is not None and pos_label not in classes:
        raise ValueError(f"pos_label={pos_label!r} is not one of the classes {classes}.")
    if pos_label is None:
        pos_label = classes[0] if of_instances and positive_index(classes) == 0 else classes[1]
    return labels == pos_label


def scores_per_bag(instance_scores: Iterable[ArrayLike], n_bags: int) -> list[NDArray[np.float64]]:
    """Return one non-empty, finite 1-D array for each of `n_bags` bags."""
    scores = [np.asarray(bag, dtype=np.float64) for bag in instance_scores]
    if len(scores) != n_bags:
        raise ValueError(
            f"y_true has {n_bags} labels, but there are scores for {len(scores)} bags."
        )
    for index, bag in enumerate(scores):
        if bag.ndim != 1 or bag.size == 0:
            raise ValueError(
                f"The scores of bag {index} have shape {bag.shape}. Give one score per instance, "
                "in one 1-D array per bag, as predict_instance_proba does."
            )
        if not (finite := np.isfinite(bag)).all():
            row = finite.argmin()
            raise ValueError(f"The score of bag {index}, instance {row} is {bag[row]}.")
    return scores


def bag_scores(y_score: ArrayLike, n_bags: int, name: str = "y_score") -> NDArray[np.float64]:
    """Return one finite score for each of `n_bags` bags."""
    scores = np.asarray(y_score, dtype=np.float64)
    if scores.shape != (n_bags,):
        raise ValueError(
            f"{name} must hold one score for each of the {n_bags} labels, such as "
            f"predict_proba(bags)[:, 1], but has shape {scores.shape}."
        )
    if not (finite := np.isfinite(scores)).all():
        raise ValueError(f"The score of bag {finite.argmin()} is {scores[finite.argmin()]}.")
    return scores


def patients_of(groups: ArrayLike, n_bags: int) -> NDArray[np.object_]:
    """Return the patient of each of `n_bags` bags."""
    patients = np.asarray(groups, dtype=object)
    if patients.shape != (n_bags,):
        raise ValueError(
            f"groups must name one patient for each of the {n_bags} bags, "
            f"but has shape {patients.shape}."
        )
    if (missing := pd.isna(patients)).any():
        raise ValueError(f"groups has no patient for bag {missing.argmax()}.")
    return patients
