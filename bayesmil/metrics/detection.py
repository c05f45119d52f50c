"""Detection curves: how many positive bags are found, at the price of how many false alarms."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics import auc, roc_curve

from bayesmil.metrics.checks import bag_scores, patients_of, positive_mask, scores_per_bag

type Curve = tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64]]


def candidate_roc_curve(
    y_true: ArrayLike, instance_scores: Iterable[ArrayLike], *, pos_label: object = None
) -> Curve:
    """Bag-level sensitivity against the instance-level false positive rate.

    A positive bag is found when its largest instance score reaches the threshold. Every instance
    of a negative bag that reaches it is a false positive. This curve is not the bag-level ROC
    curve and never uses the bag probabilities: say which of the two a figure comes from.

    Parameters
    ----------
    y_true : array-like of shape (n_bags,)
        Bag labels, of two classes.
    instance_scores : iterable of 1-D array-like
        One array per bag, as from ``predict_instance_proba``.
    pos_label : optional
        The positive class. By default the one that an estimator takes as positive.

    Returns
    -------
    false_positive_rate, sensitivity, thresholds : ndarray
        One point per distinct score, from an infinite threshold downwards.
    """
    return _candidate_roc(*_candidates(y_true, instance_scores, pos_label))


def candidate_roc_auc_score(
    y_true: ArrayLike, instance_scores: Iterable[ArrayLike], *, pos_label: object = None
) -> float:
    """The area under `candidate_roc_curve`, which describes the parameters.

    It is the chance that the top instance of a random positive bag outscores a random instance
    from the negative bags, a tie counting half. Even random scores give more than 0.5, because a
    maximum is compared with a single draw: K / (K + 1) for positive bags of K instances.
    """
    rate, sensitivity, _ = candidate_roc_curve(y_true, instance_scores, pos_label=pos_label)
    return float(auc(rate, sensitivity))


def froc_curve(
    y_true: ArrayLike,
    instance_scores: Iterable[ArrayLike],
    *,
    groups: ArrayLike | None = None,
    pos_label: object = None,
) -> Curve:
    """Bag-level sensitivity against the mean number of false positives per patient.

    Hits and false positives are counted as in `candidate_roc_curve`. The false positives are
    divided by the number of all patients, including those who have only positive bags.

    Parameters
    ----------
    y_true, instance_scores, pos_label
        As for `candidate_roc_curve`.
    groups : array-like of shape (n_bags,), optional
        The patient of each bag, such as ``bags.groups``. By default each bag is one patient.

    Returns
    -------
    false_positives_per_patient, sensitivity, thresholds : ndarray
        One point per distinct score, from an infinite threshold downwards.
    """
    scores = list(instance_scores)
    hits, false_alarms = _candidates(y_true, scores, pos_label)
    n_patients = len(scores) if groups is None else len(set(patients_of(groups, len(scores))))
    rate, sensitivity, thresholds = _candidate_roc(hits, false_alarms)
    return rate * false_alarms.size / n_patients, sensitivity, thresholds


def equal_error_rate(y_true: ArrayLike, y_score: ArrayLike, *, pos_label: object = None) -> float:
    """The error rate where the false positive rate equals the false negative rate.

    The ROC curve is interpolated linearly between its points.

    Parameters
    ----------
    y_true : array-like of shape (n_bags,)
        Labels, of two classes.
    y_score : array-like of shape (n_bags,)
        Larger for the positive class, such as ``predict_proba(bags)[:, 1]``.
    pos_label : optional
        The positive class. By default the greater label.
    """
    positive = positive_mask(y_true, pos_label)
    scores = bag_scores(y_score, positive.size)
    rate, sensitivity, _ = roc_curve(positive, scores)
    # The sum rises strictly along the curve, and is 1 where the two error rates meet.
    return float(np.interp(1.0, rate + sensitivity, rate))


def _candidates(
    y_true: ArrayLike, instance_scores: Iterable[ArrayLike], pos_label: object
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the top score of each positive bag, and every score of the negative bags."""
    positive = positive_mask(y_true, pos_label, of_instances=True)
    scores = scores_per_bag(instance_scores, positive.size)
    hits = np.array([scores[index].max() for index in np.flatnonzero(positive)])
    return hits, np.concatenate([scores[index] for index in np.flatnonzero(~positive)])


def _candidate_roc(hits: NDArray[np.float64], false_alarms: NDArray[np.float64]) -> Curve:
    is_hit = np.repeat([True, False], [hits.size, false_alarms.size])
    return roc_curve(is_hit, np.concatenate([hits, false_alarms]), drop_intermediate=False)
