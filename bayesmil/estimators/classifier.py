"""What the classifiers of two classes share: probabilities of bags and of instances."""

import copy
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy.special import entr, expit
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from bayesmil.bags import Bags
from bayesmil.bags.annotations import as_instance_labels
from bayesmil.data.fingerprints import fingerprints
from bayesmil.data.segments import Segments
from bayesmil.data.training import Tasks
from bayesmil.estimators.annotated import bag_status, calibration_of, labelled_fingerprints
from bayesmil.estimators.base import BagEstimator
from bayesmil.estimators.tables import (
    check_room,
    draws_array,
    interval_table,
    interval_tails,
    summary_of,
)
from bayesmil.estimators.validation import (
    check_choice,
    check_order,
    check_range,
    encode_labels,
    positive_class,
)
from bayesmil.inference.instance_calibration import learn_calibration
from bayesmil.inference.posteriors.calibrated import Calibrated, Calibration
from bayesmil.inference.posteriors.draws import Level


class BagClassifier(ClassifierMixin, BagEstimator):
    """Intervals, draws and instance probabilities are those of the class `positive_`."""

    positive: Any
    classes_: np.ndarray
    _positive: int
    """The position of the positive class in `classes_`."""
    _labelled: np.ndarray | None = None
    """The training bags' fingerprints with their labels. A file may lack them."""
    _calibration: Calibration | None = None

    def calibrate_instances(
        self, X: Any, instance_labels: Any, *, y: ArrayLike | None = None
    ) -> Self:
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

    @property
    def positive_(self) -> Any:
        """The class that a single instance can cause."""
        check_is_fitted(self)
        return self.classes_.tolist()[self._positive]

    def predict(self, X: Any) -> np.ndarray:
        """The more probable label of each bag; or, with a `threshold_`, the label by that."""
        proba = self.predict_proba(X)
        if (threshold := getattr(self, "threshold_", None)) is None:
            return self.classes_[proba.argmax(axis=1)]
        positive = proba[:, self._positive] > threshold
        return self.classes_[np.where(positive, self._positive, 1 - self._positive)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Class probabilities averaged over the posterior, a column for each of `classes_`."""
        bags = self._new_data(X)
        positive = self._blockwise(bags, lambda block: self._posterior.proba(block, "bag"))
        return np.column_stack(
            [1 - positive, positive] if self._positive else [positive, 1 - positive]
        )

    def predict_instance_proba(self, X: Any) -> list[np.ndarray]:
        """Each instance's posterior mean probability of being positive: one array per bag."""
        bags = self._new_data(X)
        proba = self._summarised(
            bags,
            "instance",
            lambda block: self._posterior.proba(block, "instance"),
            lambda draws: draws.mean(axis=0),
        )
        return Segments(bags.sizes).split(proba)

    def predict_posterior(self, X: Any, level: Level = "bag") -> xr.DataArray:
        """Posterior draws of the probability of being positive.

        Returns
        -------
        xarray.DataArray
            Dimensions (chain, draw, bag), or (chain, draw, instance) with a `bag` coordinate.
        """
        check_choice("level", level, ("bag", "instance"))
        bags = self._new_data(X)
        chains, draws = self._posterior.shape
        if level == "instance" and self._calibration:
            draws = self._calibration.count // chains
        check_room(bags, level, chains * draws)
        values = self._summarised(bags, level, lambda block: self._draws(block, level), np.asarray)
        return draws_array(bags, level, values, chains, "probability")

    def predict_interval(self, X: Any, level: Level = "bag", *, prob: float = 0.9) -> pd.DataFrame:
        """The probability of being positive, with an equal-tailed posterior interval.

        A very skewed posterior may have its mean beyond that interval.

        Returns
        -------
        DataFrame
            A row per bag or instance, with the columns `bag`, `instance` (its position in the bag;
            only at that level), `mean`, `lower` and `upper`.
        """
        check_choice("level", level, ("bag", "instance"))
        tails = interval_tails(prob)

        def summarise(block: Bags) -> np.ndarray:
            logits = self._posterior.logits(block, level)
            bounds = np.quantile(logits, tails, axis=0)
            return np.vstack([self._posterior.proba(block, level, logits), expit(bounds)])

        bags = self._new_data(X)
        summary = self._summarised(bags, level, summarise, lambda draws: summary_of(draws, tails))
        return interval_table(bags, level, summary)

    def predict_exceedance(self, X: Any, *, threshold: float = 0.5) -> list[np.ndarray]:
        """The posterior probability that each instance's probability exceeds `threshold`."""
        check_range("threshold", threshold, 0, 1)
        bags = self._new_data(X)
        above = self._summarised(
            bags,
            "instance",
            lambda block: (self._draws(block, "instance") > threshold).mean(axis=0),
            lambda draws: (draws > threshold).mean(axis=0),
        )
        return Segments(bags.sizes).split(above)

    def predict_share(self, X: Any, *, prob: float = 0.9) -> pd.DataFrame:
        """The share of each bag's instances that are positive. It needs `calibrate_instances`.

        Returns
        -------
        DataFrame
            Its posterior mean and interval, as from `predict_interval`.
        """
        tails, bags = interval_tails(prob), self._new_data(X)
        calibrated = Calibrated(self._posterior, calibration_of(self, bags), self.progress)
        return interval_table(bags, "bag", calibrated.shares(bags, tails))

    def _draws(self, bags: Bags, level: Level) -> np.ndarray:
        return expit(self._posterior.logits(bags, level))

    def _information(self, bags: Bags) -> np.ndarray:
        draws = self._draws(bags, "bag")
        return mutual_information(np.stack([draws, 1 - draws], axis=1))

    def _encode(self, y: Any, bags: Bags) -> tuple[np.ndarray, dict[str, Any]]:
        classes, encoded = encode_labels(y, bags)
        positive = positive_class(classes, self.positive)
        return encoded if positive else 1 - encoded, {"classes_": classes, "_positive": positive}

    def _remember(self, fitted: dict[str, Any], bags: Bags, y: np.ndarray) -> None:
        for member in fitted.get("members_", {}).values():
            member.classes_, member._positive = fitted["classes_"], fitted["_positive"]
        fitted["_labelled"] = np.unique(labelled_fingerprints(fingerprints(bags), y))

    def _summarised(
        self,
        bags: Bags,
        level: Level,
        predict: Callable[[Bags], np.ndarray],
        of_draws: Callable[[np.ndarray], np.ndarray],
    ) -> np.ndarray:
        """`predict` of each block; for calibrated instances, `of_draws` of their probabilities."""
        if level == "bag" or self._calibration is None:
            return self._blockwise(bags, predict, level)
        calibrated = Calibrated(self._posterior, self._calibration, self.progress)
        return calibrated.instances(bags, of_draws, predict)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def mutual_information(proba: np.ndarray) -> np.ndarray:
    """``H(mean P) - mean H(P)``, from draws of shape (draws, classes, ...); NaN for one draw."""
    gain = (entr(proba.mean(axis=0)) - entr(proba).mean(axis=0)).sum(axis=0)
    return gain.clip(min=0) if len(proba) > 1 else gain * np.nan
