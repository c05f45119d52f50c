"""What all bayesmil estimators share: input handling, and predictions from a posterior."""

import warnings
from collections.abc import Callable
from inspect import get_annotations
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from bayesmil.bags import Bags
from bayesmil.bags.coerce import align, as_bags
from bayesmil.bags.fingerprints import fingerprints
from bayesmil.bags.memory import require_memory
from bayesmil.bags.segments import Segments
from bayesmil.estimators.batching import in_batches
from bayesmil.estimators.checks import check_choice, check_range, encode_labels
from bayesmil.estimators.runtime import generator, suitable_threads
from bayesmil.inference.diagnosis import Diagnosis, diagnose, sampling_problems
from bayesmil.inference.idata import bag_labels
from bayesmil.inference.predictive import Level, Predictive


class BagClassifier(ClassifierMixin, BaseEstimator):
    """A binary classifier of bags whose fitted state is a posterior.

    Wherever `X` is taken it may be `Bags`, a sequence of 2-D arrays or DataFrames, a 3-D array, or
    a 2-D array, whose rows are bags of one. The positive class is ``classes_[1]``, the later of the
    two labels in sorted order.
    """

    progress: bool
    random_state: Any
    classes_: np.ndarray
    n_features_in_: int
    idata_: xr.DataTree
    _predictive: Predictive
    _fingerprints: np.ndarray

    def _check_settings(self) -> None:
        raise NotImplementedError

    def _fit(self, bags: Bags, y: np.ndarray, rng: np.random.Generator) -> dict[str, Any]:
        """Return the fitted attributes, `_predictive` among them, and leave `self` as it is."""
        raise NotImplementedError

    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Learn from bags `X` and one label per bag.

        A fit that fails or is interrupted leaves the estimator as it was.
        """
        return self._fit_with(self._fit, X, y)

    def _fit_with(
        self, fit: Callable[..., dict[str, Any]], X: Any, y: ArrayLike, *, streamed: bool = False
    ) -> Self:
        bags, classes, encoded = self._training_data(X, y)
        with suitable_threads(bags, streamed=streamed):
            fitted = fit(bags, encoded, generator(self.random_state))
        for problem in _convergence_problems(fitted["idata_"]):
            warnings.warn(problem, ConvergenceWarning, stacklevel=3)
        fitted |= {"classes_": classes, "n_features_in_": bags.n_features}
        fitted["_fingerprints"] = np.unique(fingerprints(bags))
        if bags.feature_names is not None:
            fitted["feature_names_in_"] = bags.feature_names
        self.__dict__ = {k: v for k, v in vars(self).items() if not _is_fitted(self, k)} | fitted
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The more probable label of each bag."""
        more_probable = self.predict_proba(X).argmax(axis=1)
        return self.classes_[more_probable]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Class probabilities averaged over the posterior, shape (n_bags, 2)."""
        bags = self._new_data(X)
        positive = self._in_batches(bags, lambda part: self._predictive.proba(part, "bag"))
        return np.column_stack([1 - positive, positive])

    def predict_instance_proba(self, X: Any) -> list[np.ndarray]:
        """Each instance's posterior mean probability of being positive: one array per bag."""
        bags = self._new_data(X)
        proba = self._in_batches(
            bags, lambda part: self._predictive.proba(part, "instance"), "instance"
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
        chains, draws = self._predictive.shape
        units = len(bags) if level == "bag" else int(bags.sizes.sum())
        require_memory(
            2 * chains * draws * units,
            f"All {chains * draws:,} draws for {units:,} {level}s",
            "Use predict_interval, which works in chunks, or pass fewer bags at a time.",
        )
        values = self._in_batches(bags, lambda part: self._draws(part, level), level)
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

        A very skewed posterior has its mean beyond that interval, which is then stretched to it.

        Returns
        -------
        DataFrame
            A row per bag or instance, with the columns `bag`, `instance` (its position in the bag;
            only at that level), `mean`, `lower` and `upper`.
        """
        check_choice("level", level, ("bag", "instance"))
        tails = interval_tails(prob)

        def summarise(part: Bags) -> np.ndarray:
            bounds = np.quantile(self._predictive.logits(part, level), tails, axis=0)
            return np.vstack([self._predictive.proba(part, level), expit(bounds)])

        bags = self._new_data(X)
        return interval_table(bags, level, self._in_batches(bags, summarise, level))

    def predict_exceedance(self, X: Any, *, threshold: float = 0.5) -> list[np.ndarray]:
        """The posterior probability that each instance's probability exceeds `threshold`."""
        check_range("threshold", threshold, 0, 1)
        bags = self._new_data(X)
        above = self._in_batches(
            bags, lambda part: (self._draws(part, "instance") > threshold).mean(axis=0), "instance"
        )
        return Segments(bags.sizes).split(above)

    def predict_share(self, X: Any, *, threshold: float = 0.5, prob: float = 0.9) -> pd.DataFrame:
        """The share of each bag's instances whose probability exceeds `threshold`.

        Returns
        -------
        DataFrame
            Its posterior mean and interval, as from `predict_interval`.
        """
        check_range("threshold", threshold, 0, 1)
        tails = interval_tails(prob)

        def summarise(part: Bags) -> np.ndarray:
            above = in_batches(
                part,
                self._predictive,
                lambda run: self._draws(run, "instance") > threshold,
                "instance",
            )
            counts = np.add.reduceat(above, Segments(part.sizes).offsets[:-1], axis=1, dtype=int)
            return summary_of(counts / part.sizes, tails)

        bags = self._new_data(X)
        return interval_table(bags, "bag", self._in_batches(bags, summarise))

    def diagnose(self) -> Diagnosis:
        """One verdict on convergence, PSIS-LOO, calibration and the approximation. Print it."""
        check_is_fitted(self)
        return diagnose(self.idata_)

    def _draws(self, bags: Bags, level: Level) -> np.ndarray:
        return expit(self._predictive.logits(bags, level))

    def _training_data(self, X: Any, y: Any) -> tuple[Bags, np.ndarray, np.ndarray]:
        self._check_settings()
        bags = as_bags(X)
        classes, encoded = encode_labels(y, bags)
        return bags, classes, encoded

    def _new_data(self, X: Any) -> Bags:
        check_is_fitted(self)
        bags = align(as_bags(X), getattr(self, "feature_names_in_", None))
        if bags.n_features != self.n_features_in_:
            raise ValueError(
                f"X has {bags.n_features} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return bags

    def _in_batches(
        self, bags: Bags, predict: Callable[[Bags], np.ndarray], level: Level = "bag"
    ) -> np.ndarray:
        return in_batches(bags, self._predictive, predict, level, progress=self.progress)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.three_d_array = True
        tags.input_tags.sparse = True
        return tags


def seen_in_training(estimator: BagClassifier, X: Any) -> np.ndarray:
    """Which bags have the values of a training bag, whatever their ids."""
    return np.isin(fingerprints(estimator._new_data(X)), estimator._fingerprints)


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


def _convergence_problems(idata: xr.DataTree) -> list[str]:
    if idata.attrs["inference"] == "nuts":
        return sampling_problems(idata)
    return [] if idata.attrs["converged"] else ["The fit did not converge. Raise max_iter or tol."]


def interval_tails(prob: float) -> tuple[float, float]:
    """The quantiles that bound an equal-tailed interval."""
    check_range("prob", prob, 0, 1)
    return (1 - prob) / 2, (1 + prob) / 2


def summary_of(draws: np.ndarray, tails: tuple[float, float]) -> np.ndarray:
    """The mean and the two bounds of each column."""
    return np.vstack([draws.mean(axis=0), np.quantile(draws, tails, axis=0)])


def unit_table(bags: Bags, level: Level) -> pd.DataFrame:
    """A row that names each bag or instance."""
    repeats = bags.sizes if level == "instance" else 1
    table = pd.DataFrame({"bag": np.repeat(bags.ids, repeats)})
    if bags.tasks is not None:
        table["task"] = np.repeat(bags.tasks, repeats)
    if level == "instance":
        segments = Segments(bags.sizes)
        table["instance"] = np.arange(len(table)) - segments.spread(segments.offsets[:-1])
    return table


def interval_table(bags: Bags, level: Level, summary: np.ndarray) -> pd.DataFrame:
    """Label the rows of `summary`, which are the mean and the two bounds."""
    mean, lower, upper = summary
    bounds = {"lower": np.minimum(lower, mean), "upper": np.maximum(upper, mean)}
    return unit_table(bags, level).assign(mean=mean, **bounds)
