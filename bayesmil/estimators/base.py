"""What all bayesmil estimators share: the handling of input, and of a fit."""

import warnings
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from inspect import get_annotations
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from bayesmil.bags import Bags
from bayesmil.bags.container import align, as_bags
from bayesmil.data.access import is_large
from bayesmil.data.coding import without_rare_values
from bayesmil.data.novelty import Novelty
from bayesmil.data.ranges import Ranges, unlike_training
from bayesmil.data.seen import Seen, name_digests
from bayesmil.data.sketches import Sketches
from bayesmil.data.training import kept_bags
from bayesmil.data.units import with_units
from bayesmil.estimators.covariates import coding_of, effects_table
from bayesmil.estimators.folds import inner_folds
from bayesmil.estimators.offers import Offers
from bayesmil.estimators.tables import interval_tails, unit_table
from bayesmil.estimators.validation import warn_of_idle, weighted
from bayesmil.inference.blockwise import blockwise
from bayesmil.inference.checks import Diagnosis, diagnose, fit_warning
from bayesmil.inference.left_out import is_mostly_known
from bayesmil.inference.posteriors.draws import Level, Posterior
from bayesmil.runtime import blas_threads, generator, warn

_UNUSUAL, _AS_A_WHOLE = 0.05, "its features, taken together"
_REFITS = 3


class BagEstimator(BaseEstimator):
    """An estimator of bags' labels whose fitted state is a posterior.

    Wherever `X` is taken it may be `Bags`, a sequence of 2-D arrays or DataFrames, a 3-D array, or
    a 2-D array, whose rows are bags of one.
    """

    progress: bool
    random_state: Any
    n_features_in_: int
    idata_: xr.DataTree
    _posterior: Posterior
    _seen: Seen | None = None
    _names: np.ndarray | None = None
    _fingerprints: np.ndarray | None = None
    """What files of formats 1 and 2 have in place of `_seen` and `_names`."""
    _novelty: Novelty | None = None
    """Files of format 1 lack it."""
    _ranges: Ranges | None = None
    """Files of formats 1 and 2 lack it."""
    _averaged: bool | None = None
    """Whether a kernel's landmarks are known to be no training instances."""

    def _check_settings(self) -> None:
        raise NotImplementedError

    def _idle_settings(self) -> dict[str, str]:
        """The settings that do nothing in this combination, each with the words that say when."""
        return {}

    def _check_size(self, bags: Bags) -> None:
        """Refuse, before any pass over them, bags that the fit cannot hold."""

    def _offers(self) -> Offers:
        raise NotImplementedError

    def _fit(self, bags: Bags, y: Any, rng: np.random.Generator) -> dict[str, Any]:
        """Return the fitted attributes, `_posterior` among them, and leave `self` as it is."""
        raise NotImplementedError

    def _encode(self, y: Any, bags: Bags) -> tuple[Any, dict[str, Any]]:
        """The labels as `_fit` takes them, and the fitted attributes that they settle."""
        raise NotImplementedError

    def _remember(self, fitted: dict[str, Any], bags: Bags, y: Any) -> None:
        """Settle what else is kept in `fitted`."""

    def _information(self, bags: Bags) -> np.ndarray:
        """For `triage`."""
        raise NotImplementedError

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from bags `X` and one label per bag.

        A bag's `sample_weight` is how many bags it stands for: 2 is as if it were given twice, and
        0 leaves it out. A fit that fails or is interrupted leaves the estimator as it was.
        """
        return self._fit_with(self._fit, X, y, sample_weight)

    def _fit_with(
        self,
        fit: Callable[..., dict[str, Any]],
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        streamed: bool = False,
        client: Any = None,
    ) -> Self:
        if sample_weight is not None:
            X, y = weighted(as_bags(X), y, sample_weight)
        bags, encoded, settled = self._training_data(X, y)
        warn_of_idle(self, self._idle_settings())
        self._check_size(bags)
        fit = fit if client is None else partial(fit, client=client)
        with blas_threads(is_large(bags) and not streamed):
            bags = with_units(bags, sketches := Sketches.of(bags, client=client))
            fitted = fit(bags, encoded, generator(self.random_state))
        if warning := fit_warning(fitted["idata_"], _members_idata(fitted)):
            warnings.warn(warning, stacklevel=3)
        fitted |= settled | {"n_features_in_": bags.n_features}
        fitted |= {"_seen": Seen.of(sketches), "_names": name_digests(bags)}
        fitted["_novelty"] = Novelty.learn(bags, *fitted["_posterior"].inputs)
        fitted["_ranges"] = Ranges.learn(bags, *fitted["_posterior"].inputs)
        self._remember(fitted, bags, encoded)
        if bags.feature_names is not None:
            fitted["feature_names_in_"] = bags.feature_names
        self.__dict__ = {k: v for k, v in vars(self).items() if not _is_fitted(self, k)} | fitted
        return self

    def covariate_effects(self, *, prob: float = 0.9) -> pd.DataFrame:
        """What each covariate adds to the logit of every instance in its bag.

        For a classifier that is the instance's log odds, and in a bag of one, the bag's. Under
        noisy-OR a larger bag's odds change by about the same ratio while they are small, and by
        more as they grow. `AutoMIL` gives its linear member's effects.

        Returns
        -------
        DataFrame
            A row for each number or level, and task: its `covariate` and `level`, what it is
            compared `against`, and its `mean`, `lower` and `upper` in the user's units. Their
            exponentials are `odds_ratio`, `odds_lower` and `odds_upper`; `odds_of` says of what.
            For survival these begin with `hazard`, and for rates with `rate`; a measurement has
            none. `bags` counts the training bags: in the row "(missing)", those without a value.
        """
        check_is_fitted(self)
        return effects_table(self, interval_tails(prob))

    def triage(self, X: Any) -> pd.DataFrame:
        """Which bags to label next, and which to distrust.

        Returns
        -------
        DataFrame
            A row for each `bag`. `information` is what its label would tell about the parameters,
            in nats: for classes ``H(mean P) - mean H(P)`` over the draws, and for other outcomes
            its Gaussian approximation; NaN for a point estimate. `novelty` is a p-value for its
            features being like the training bags'; with n of those, none is below ``1 / (n + 1)``.
            A bag is `unusual`, for the `reason` given, if that is at most 0.05, as for up to one
            ordinary bag in twenty; or if its size, or one feature or covariate, lies far outside
            the training range. The last is also judged on all of `X` together.
        """
        bags = self._new_data(X)

        table = unit_table(bags, "bag").assign(information=self._blockwise(bags, self._information))
        inputs, novelty = self._posterior.inputs, np.full(len(bags), np.nan)
        if self._novelty is None:
            warn("This model is from an earlier release: fit it again to find unusual bags.")
        else:
            novelty = self._novelty.p_values(bags, *inputs)
        reason = unlike_training(self._ranges, bags, *inputs)
        reason[(reason == "") & (novelty <= _UNUSUAL + 1e-12)] = _AS_A_WHOLE
        return table.assign(novelty=novelty, unusual=reason != "", reason=reason)

    def diagnose(self) -> Diagnosis:
        """One verdict on convergence, PSIS-LOO, calibration and the approximation. Print it."""
        check_is_fitted(self)
        return diagnose(self.idata_, _members_idata(vars(self)))

    def _training_data(self, X: Any, y: Any) -> tuple[Bags, Any, dict[str, Any]]:
        """The bags, and the two results of `_encode`."""
        self._check_settings()
        bags = without_rare_values(as_bags(X))
        return bags, *self._encode(y, bags)

    def _new_data(self, X: Any) -> Bags:
        """Bags to predict, with a warning if they are far from the training data."""
        bags = self._aligned(X)
        if (coding := coding_of(self)) is not None:
            coding.check(bags)
        reasons = unlike_training(self._ranges, bags, *self._posterior.inputs, quick=True)
        if found := [reason for reason, _ in Counter(filter(None, reasons)).most_common(2)]:
            warn(
                f"Some bags are unlike those in training, with {'; or '.join(found)}. Their "
                "predictions may be meaningless, and are marked as unusual by triage()."
            )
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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.three_d_array = True
        tags.input_tags.sparse = True
        return tags


def quiet_triage(estimator: BagEstimator, X: Any) -> pd.DataFrame:
    """`triage` beside a prediction, which has warned of these bags already."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return estimator.triage(X)


def most_unusual(triage: pd.DataFrame) -> pd.DataFrame:
    """The unusual rows: those beyond the training range, and then the others by their novelty."""
    rank = triage["novelty"].where(triage["reason"] == _AS_A_WHOLE, 0)[triage["unusual"]]
    return triage.loc[rank.sort_values(kind="stable").index]


def fit_quietly[T: BagEstimator](member: T, bags: Bags, y: np.ndarray, client: Any = None) -> T:
    """The estimator that holds a member gives the one warning about it."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return member.fit(bags, y, **({} if client is None else {"client": client}))


def left_out_proba(member: Any, bags: Bags, y: np.ndarray, client: Any = None) -> np.ndarray:
    """What a member would say of each of its bags had it seen none of that patient's, or NaN.

    Its fit knows that for a sample of the bags that are alone. If those are few, it is refitted.
    """
    proba = np.full(len(bags), np.nan)
    proba[kept_bags(len(bags))] = own = member.idata_["fit_stats"]["left_out_proba"].to_numpy()
    for train, test in [] if is_mostly_known(own) else inner_folds(bags, y, _REFITS, 0):
        refit = fit_quietly(clone(member), bags[train], y[train], client)
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            proba[test] = refit.predict_proba(bags[test])[:, 1]
    return proba


def _members_idata(fitted: Mapping[str, Any]) -> dict[str, xr.DataTree]:
    return {name: member.idata_ for name, member in fitted.get("members_", {}).items()}


def _is_fitted(estimator: BagEstimator, name: str) -> bool:
    """Private results are those that the class annotates; scikit-learn has private settings too."""
    return name.endswith("_") or (
        name.startswith("_")
        and any(
            name in get_annotations(c)
            for c in type(estimator).__mro__
            if issubclass(c, BagEstimator)
        )
    )
