"""Methods of the estimators of two classes. Probabilities are those of the class `positive_`."""

import copy
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from bayesmil.bags import Bags
from bayesmil.bags.annotations import as_instance_labels
from bayesmil.data.segments import Segments
from bayesmil.data.tasks import Tasks
from bayesmil.estimators.annotated import bag_status, calibration_of
from bayesmil.estimators.tables import interval_table
from bayesmil.inference.instance_calibration import learn_calibration
from bayesmil.inference.posteriors.calibrated import Calibrated
from bayesmil.models.poolings.noisy_or import responsibility
from bayesmil.outcomes.outcome import summary_of
from bayesmil.outcomes.reading import check_order
from bayesmil.settings import check_range, interval_tails


def calibrate_instances(
    self: Any, X: Any, instance_labels: Any, *, y: ArrayLike | None = None
) -> Any:
    """A fitted copy whose instance probabilities and shares are true to some annotated bags.

    Its bag predictions are this model's, and this model is not changed. In each draw::

        P(instance is positive) = P(bag is positive) sigmoid(a z + b + v'x + u_bag)

    where ``z`` is this model's logit for the instance, given a positive bag. The annotations
    of positive bags teach the rest, for each task by itself, in place of any earlier ones.

    Parameters
    ----------
    X
        Bags, of which about ten positive ones should be annotated. Training bags will do.
    instance_labels : sequence or DataFrame
        For each bag, an array of 1, 0 or NaN (not annotated); or None; or, if the bags have
        boxes, a 2-D mask. Or a table with the columns `bag`, `instance` and `label`.
        `bayesmil.read_annotations` reads files. A bag may be annotated in part, if the part
        was chosen without regard to its labels.
    y : array-like of shape (n_bags,), optional
        The bags' labels, to check the annotations against. Those of training bags are known,
        unless the model was saved without `include_training`.
    """
    bags = self._new_data(X)
    check_order(instance_labels, bags, "instance_labels")
    labels = as_instance_labels(instance_labels, bags)
    tasks = Tasks(getattr(self, "tasks_", None))
    status = bag_status(self, bags, tasks, labels, y)
    calibrated = copy.copy(self)
    calibrated._calibration = learn_calibration(
        self._posterior, bags, tasks, labels, status, progress=self.progress
    )
    return calibrated


def _positive(self: Any) -> Any:
    """The class that a single instance can cause."""
    check_is_fitted(self)
    return self.classes_.tolist()[self._positive]


positive_ = property(_positive)


def predict_instance_proba(self: Any, X: Any) -> list[np.ndarray]:
    """Each instance's posterior mean probability of being positive: one array per bag."""
    bags = self._new_data(X)
    proba = self._summarised(
        bags,
        "instance",
        lambda block: self._posterior.proba(block, "instance"),
        lambda draws: draws.mean(axis=0),
    )
    return Segments(bags.sizes).split(proba)


def predict_exceedance(self: Any, X: Any, *, threshold: float = 0.5) -> list[np.ndarray]:
    """The posterior probability that each instance's probability exceeds `threshold`."""
    check_range("threshold", threshold, 0, 1)
    bags = self._new_data(X)
    above = self._summarised(
        bags,
        "instance",
        lambda block: (self._outcome.draws(self._posterior, block, "instance") > threshold).mean(
            axis=0
        ),
        lambda draws: (draws > threshold).mean(axis=0),
    )
    return Segments(bags.sizes).split(above)


def predict_share(self: Any, X: Any, *, prob: float = 0.9) -> pd.DataFrame:
    """The share of each bag's instances that are positive. It needs `calibrate_instances`.

    Returns
    -------
    DataFrame
        Its posterior mean and interval, as from `predict_interval`.
    """
    tails, bags = interval_tails(prob), self._new_data(X)
    calibrated = Calibrated(self._posterior, calibration_of(self, bags), self.progress)
    return interval_table(bags, "bag", calibrated.shares(bags, tails))


def predict_responsibility(self: Any, X: Any, *, prob: float = 0.9) -> pd.DataFrame:
    """Each instance's probability of being positive, given that its bag is positive.

    In each posterior draw this is ``p_ij / (1 - prod_j (1 - p_ij))``. A bag's values sum to at
    least one, since several instances may be positive. The bag's label is not used to update
    the weights.

    Returns
    -------
    DataFrame
        As from ``predict_interval(X, "instance")``.
    """
    tails = interval_tails(prob)

    def summarise(block: Bags) -> np.ndarray:
        draws = responsibility(self._posterior.logits(block, "instance"), Segments(block.sizes))
        return summary_of(draws, tails)

    bags = self._new_data(X)
    return interval_table(bags, "instance", self._blockwise(bags, summarise))


def tags(self: Any) -> Tags:
    tags = ClassifierMixin.__sklearn_tags__(self)
    tags.classifier_tags.multi_class = False
    return tags
