"""What all bayesmil estimators share: input handling, and predictions from a posterior."""

import copy
import warnings
from collections.abc import Callable, Mapping
from inspect import get_annotations
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy.special import entr, expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from bayesmil.bags import Bags
from bayesmil.bags.annotations import as_instance_labels
from bayesmil.bags.container import align, as_bags
from bayesmil.data.access import is_large
from bayesmil.data.fingerprints import fingerprints
from bayesmil.data.memory import require_memory
from bayesmil.data.novelty import Novelty
from bayesmil.data.ranges import unlike_training
from bayesmil.data.segments import Segments
from bayesmil.data.training import Tasks, bag_labels
from bayesmil.estimators.annotated import bag_status, labelled_fingerprints, warn_of_share
from bayesmil.estimators.covariates import coding_of, effects_table
from bayesmil.estimators.offers import Offers
from bayesmil.estimators.tables import interval_table, interval_tails, summary_of, unit_table
from bayesmil.estimators.validation import (
    check_choice,
    check_order,
    check_range,
    encode_labels,
    positive_class,
    warn_of_idle,
)
from bayesmil.inference.blockwise import blockwise
from bayesmil.inference.checks import Diagnosis, diagnose, fit_warning
from bayesmil.inference.instance_calibration import learn_calibration
from bayesmil.inference.posteriors.calibrated import Calibrated, Calibration
from bayesmil.inference.posteriors.draws import Level, Posterior
from bayesmil.runtime import blas_threads, generator

_UNUSUAL = 0.05


class BagClassifier(ClassifierMixin, BaseEstimator):
    """A binary classifier of bags whose fitted state is a posterior.

    Wherever `X` is taken it may be `Bags`, a sequence of 2-D arrays or DataFrames, a 3-D array, or
    a 2-D array, whose rows are bags of one. Intervals, draws and instance probabilities are those
    of the class `positive_`.
    """

    progress: bool
    random_state: Any
    positive: Any
    classes_: np.ndarray
    n_features_in_: int
    idata_: xr.DataTree
    _posterior: Posterior
    _positive: int
    """The position of the positive class in `classes_`."""
    _fingerprints: np.ndarray
    _labelled: np.ndarray | None = None
    """The training bags' fingerprints with their labels. Older files lack them."""
    _calibration: Calibration | None = None
    _novelty: Novelty | None = None
    """Files of format 1 lack it."""

    def _check_settings(self) -> None:
        raise NotImplementedError

    def _idle_settings(self) -> dict[str, str]:
        """The settings that do nothing in this combination, each with the words that say when."""
        return {}

    def _offers(self) -> Offers:
        raise NotImplementedError

    def _fit(self, bags: Bags, y: np.ndarray, rng: np.random.Generator) -> dict[str, Any]:
        """Return the fitted attributes, `_posterior` among them, and leave `self` as it is."""
        raise NotImplementedError

    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Learn from bags `X` and one label per bag.

        A fit that fails or is interrupted leaves the estimator as it was.
        """
        return self._fit_with(self._fit, X, y)

    def _fit_with(
        self, fit: Callable[..., dict[str, Any]], X: Any, y: ArrayLike, *, streamed: bool = False
    ) -> Self:
        bags, classes, positive, encoded = self._training_data(X, y)
        warn_of_idle(self, self._idle_settings())
        with blas_threads(is_large(bags) and not streamed):
            fitted = fit(bags, encoded, generator(self.random_state))
        if warning := fit_warning(fitted["idata_"], _members_idata(fitted)):
            warnings.warn(warning, stacklevel=3)
        fitted |= {"classes_": classes, "_positive": positive, "n_features_in_": bags.n_features}
        for member in fitted.get("members_", {}).values():
            member.classes_, member._positive = classes, positive
        fitted["_fingerprints"] = np.unique(hashes := fingerprints(bags))
        fitted["_labelled"] = np.unique(labelled_fingerprints(hashes, encoded))
        fitted["_novelty"] = Novelty.learn(bags, *fitted["_posterior"].inputs)
        if bags.feature_names is not None:
            fitted["feature_names_in_"] = bags.feature_names
        self.__dict__ = {k: v for k, v in vars(self).items() if not _is_fitted(self, k)} | fitted
        return self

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
            The bags' labels, to check the annotations against. Those of training bags are known.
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
        units = len(bags) if level == "bag" else int(bags.sizes.sum())
        require_memory(
            2 * chains * draws * units,
            f"All {chains * draws:,} draws for {units:,} {level}s",
            "Use predict_interval, which works block by block, or pass fewer bags at a time.",
        )
        values = self._summarised(bags, level, lambda block: self._draws(block, level), np.asarray)
        coords: dict[str, Any] = {"chain": np.arange(chains), "draw": np.arange(draws)}
        if level == "bag":
            coords["bag"] = bag_labels(bags)
        else:
            coords["instance"] = np.arange(values.shape[-1])
            coords["bag"] = ("instance", np.repeat(bag_labels(bags), bags.sizes))
        values = values.reshape(chains, draws, -1)
        return xr.DataArray(values, coords, ("chain", "draw", level), name="probability")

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
            bounds = np.quantile(self._posterior.logits(block, level), tails, axis=0)
            return np.vstack([self._posterior.proba(block, level), expit(bounds)])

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

    def predict_share(self, X: Any, *, threshold: float = 0.5, prob: float = 0.9) -> pd.DataFrame:
        """The share of each bag's instances that are positive, after `calibrate_instances`.

        Bag labels cannot identify that share. So without annotations it warns, and gives the share
        of instances whose probability exceeds `threshold`, which may be far from it.

        Returns
        -------
        DataFrame
            Its posterior mean and interval, as from `predict_interval`.
        """
        check_range("threshold", threshold, 0, 1)
        tails = interval_tails(prob)

        def summarise(block: Bags) -> np.ndarray:
            above = blockwise(
                block,
                self._posterior,
                lambda rows: self._draws(rows, "instance") > threshold,
                "instance",
            )
            counts = np.add.reduceat(above, Segments(block.sizes).offsets[:-1], axis=1, dtype=int)
            return summary_of(counts / block.sizes, tails)

        bags = self._new_data(X)
        warn_of_share(self, bags, threshold)
        if self._calibration is None:
            return interval_table(bags, "bag", self._blockwise(bags, summarise))
        calibrated = Calibrated(self._posterior, self._calibration, self.progress)
        return interval_table(bags, "bag", calibrated.shares(bags, tails, summarise))

    def covariate_effects(self, *, prob: float = 0.9) -> pd.DataFrame:
        """What each covariate adds to the log odds of every instance in its bag.

        In a bag of one, those are the bag's odds. Under noisy-OR a larger bag's odds change by
        about the same ratio while they are small, and by more as they grow. `AutoMIL` gives its
        linear member's effects.

        Returns
        -------
        DataFrame
            A row for each number or level, and task: its `covariate` and `level`, what it is
            compared `against`, and its `mean`, `lower` and `upper` in the user's units. Their
            exponentials are `odds_ratio`, `odds_lower` and `odds_upper`; `odds_of` says of what.
            `bags` counts the training bags, so the row "(missing)" counts those without a value.
        """
        check_is_fitted(self)
        return effects_table(self, interval_tails(prob))

    def triage(self, X: Any) -> pd.DataFrame:
        """Which bags to label next, and which to distrust.

        Returns
        -------
        DataFrame
            A row for each `bag`. `information` is what its label would tell about the parameters,
            in nats: ``H(mean P) - mean H(P)`` over the draws; NaN for a point estimate. `novelty`
            is a p-value for its features being like the training bags', and it is `unusual` if that
            is at most 0.05, as up to one ordinary bag in twenty is. With n training bags no p-value
            is below ``1 / (n + 1)``.
        """
        bags = self._new_data(X)

        def information(block: Bags) -> np.ndarray:
            draws = self._draws(block, "bag")
            gain = _entropy(draws.mean(axis=0)) - _entropy(draws).mean(axis=0)
            return gain.clip(min=0) if len(draws) > 1 else gain * np.nan

        table = unit_table(bags, "bag").assign(information=self._blockwise(bags, information))
        if self._novelty is None:
            message = "This model is from an earlier release: fit it again to find unusual bags."
            warnings.warn(message, UserWarning, stacklevel=2)
            return table.assign(novelty=np.nan, unusual=False)
        novelty = self._novelty.p_values(bags, *self._posterior.inputs)
        return table.assign(novelty=novelty, unusual=novelty <= _UNUSUAL + 1e-12)

    def diagnose(self) -> Diagnosis:
        """One verdict on convergence, PSIS-LOO, calibration and the approximation. Print it."""
        check_is_fitted(self)
        return diagnose(self.idata_, _members_idata(vars(self)))

    def _draws(self, bags: Bags, level: Level) -> np.ndarray:
        return expit(self._posterior.logits(bags, level))

    def _training_data(self, X: Any, y: Any) -> tuple[Bags, np.ndarray, int, np.ndarray]:
        """The bags, the sorted classes, the positive one's position, and 1 for its bags."""
        self._check_settings()
        bags = as_bags(X)
        classes, encoded = encode_labels(y, bags)
        positive = positive_class(classes, self.positive)
        return bags, classes, positive, encoded if positive else 1 - encoded

    def _new_data(self, X: Any) -> Bags:
        """Bags to predict, with a warning if they are far from the training data."""
        bags = self._aligned(X)
        if (coding := coding_of(self)) is not None:
            coding.check(bags)
        if message := unlike_training(bags, *self._posterior.inputs):
            warnings.warn(message, UserWarning, stacklevel=3)
        return bags

    def _aligned(self, X: Any) -> Bags:
        check_is_fitted(self)
        bags = align(as_bags(X), getattr(self, "feature_names_in_", None))
        if bags.n_features != self.n_features_in_:
            raise ValueError(
                f"X has {bags.n_features} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return bags

    def _blockwise(
        self, bags: Bags, predict: Callable[[Bags], np.ndarray], level: Level = "bag"
    ) -> np.ndarray:
        return blockwise(bags, self._posterior, predict, level, progress=self.progress)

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
        tags.input_tags.three_d_array = True
        tags.input_tags.sparse = True
        return tags


def seen_in_training(estimator: BagClassifier, X: Any) -> np.ndarray:
    """Which bags have the values of a training bag, whatever their ids."""
    return np.isin(fingerprints(estimator._aligned(X)), estimator._fingerprints)


def _entropy(proba: np.ndarray) -> np.ndarray:
    return entr(proba) + entr(1 - proba)


def quiet_triage(estimator: BagClassifier, X: Any) -> pd.DataFrame:
    """`triage` beside a prediction, which has warned of these bags already."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return estimator.triage(X)


def fit_quietly[T: BagClassifier](member: T, bags: Bags, y: np.ndarray) -> T:
    """The estimator that holds a member gives the one warning about it."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return member.fit(bags, y)


def _members_idata(fitted: Mapping[str, Any]) -> dict[str, xr.DataTree]:
    return {name: member.idata_ for name, member in fitted.get("members_", {}).items()}


def _is_fitted(estimator: BagClassifier, name: str) -> bool:
    """Private results are those that the class annotates; scikit-learn has private settings too."""
    return name.endswith("_") or (
        name.startswith("_")
        and any(
            name in get_annotations(c)
            for c in type(estimator).__mro__
            if issubclass(c, BagClassifier)
        )
    )
