"""Bags whose label is the time until an event."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from bayesmil.bags import Bags
from bayesmil.estimators.machine import Form
from bayesmil.estimators.offers import Offers
from bayesmil.estimators.outcome_labels import check_events, times
from bayesmil.estimators.outcomes import OutcomeEstimator
from bayesmil.estimators.tables import interval_tails, summary_of, unit_table
from bayesmil.inference.checks.concordance import concordance
from bayesmil.inference.posteriors.draws import Level
from bayesmil.models.likelihoods.weibull import Weibull

_STEPS = 50
_ROUND = np.array([1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10, 12])


def horizon(longest: float) -> float:
    """The next round number, which is no one's own time."""
    candidates = _ROUND * 10 ** np.floor(np.log10(longest))
    return float(candidates[candidates > longest][0])


class MILSurvival(OutcomeEstimator):
    """Proportional hazards with a Weibull baseline, for right-censored times.

    With ``v_i`` the mean or the soft maximum of `MIRVM`'s instance logits in bag i::

        P(no event until t) = exp(-exp(v_i) (t / t_0)^shape)

    ``t_0`` is the geometric mean of the training times. A bag's risk is ``v_i`` less the mean over
    the training bags: its log hazard ratio against an average one.

    `y` is a table with the columns `time` and `event`, or scikit-survival's structured array.
    `event` is 1 where it was observed, and 0 where the time is censored. The parameters and
    attributes are those of `MILRegressor`. `coef_` has log hazard ratios, and `idata_` the `shape`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> bags = rng.normal(size=(100, 5, 3))
    >>> time = rng.exponential(np.exp(-3 * bags[:, :, 0].mean(axis=1)))
    >>> y = pd.DataFrame({"time": time.clip(max=2), "event": time < 2})
    >>> MILSurvival(random_state=0).fit(bags, y).score(bags, y) > 0.7
    True
    """

    _horizon: float | None = None
    """Files of format 2 lack it."""

    def __init__(
        self,
        *,
        pooling: str = "auto",
        prior: str = "hierarchical",
        bag_size: str | float = "learn",
        kernel: str = "linear",
        n_landmarks: int = 300,
        length_scale: float | None = None,
        inference: str = "auto",
        precision: ArrayLike | None = None,
        draws: int = 1000,
        tune: int = 500,
        chains: int = 4,
        sample_kwargs: Mapping[str, Any] | None = None,
        max_iter: int = 500,
        tol: float = 1e-4,
        progress: bool = True,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.pooling = pooling
        self.prior = prior
        self.bag_size = bag_size
        self.kernel = kernel
        self.n_landmarks = n_landmarks
        self.length_scale = length_scale
        self.inference = inference
        self.precision = precision
        self.draws = draws
        self.tune = tune
        self.chains = chains
        self.sample_kwargs = sample_kwargs
        self.max_iter = max_iter
        self.tol = tol
        self.progress = progress
        self.random_state = random_state

    def predict_survival(
        self, X: Any, times: ArrayLike | None = None, *, prob: float = 0.9
    ) -> pd.DataFrame:
        """The probability of having had no event yet, with a pointwise posterior band.

        By default the `times` are 51 evenly spaced ones, from zero to the longest training time,
        rounded up.

        Returns
        -------
        DataFrame
            A row for each `bag` and `time`, with `mean`, `lower` and `upper`.
        """
        tails, bags = interval_tails(prob), self._new_data(X)
        if times is None:
            longest = self._horizon or float(self.idata_["observed_data"]["y"].max())
            times = np.linspace(0, longest, _STEPS + 1)
        grid = np.atleast_1d(np.asarray(times, dtype=float))
        if grid.ndim != 1 or not grid.size or not (np.isfinite(grid) & (grid >= 0)).all():
            raise ValueError(f"times must be one or more numbers of at least 0; got {times!r}.")

        @np.errstate(divide="ignore")
        def summarise(block: Bags) -> np.ndarray:
            values, weibull = self._posterior.logits(block, "bag"), self._in_draws
            curves = (np.exp(-weibull.cumulative_hazard(values, time)) for time in grid)
            return np.stack([summary_of(draws, tails) for draws in curves], axis=1)

        mean, lower, upper = self._blockwise(bags, summarise).mT.reshape(3, -1)
        table = unit_table(bags, "bag").merge(pd.DataFrame({"time": grid}), how="cross")
        return table.assign(mean=mean, lower=lower, upper=upper)

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Harrell's C-index: how often, of two bags, that with the earlier event has more risk."""
        bags = self._aligned(X)
        weights = np.broadcast_to(1 if sample_weight is None else sample_weight, (1, len(bags)))
        return float(concordance(times(y, bags), self.predict(bags), weights)[0])

    def _shown(self, values: np.ndarray, bags: Bags, level: Level) -> np.ndarray:
        return values - self._reference[:, None]

    def _offers(self) -> Offers:
        return super()._offers()._replace(outcome="survival")

    def _encode(self, y: Any, bags: Bags) -> tuple[np.ndarray, dict[str, Any]]:
        y = check_events(times(y, bags), bags)
        return y, {"_horizon": horizon(y[:, 0].max())}

    def _forms(self, bags: Bags, y: np.ndarray) -> list[Form]:
        reference = float(np.exp(np.log(y[:, 0]).mean()))
        typical = float(np.log(y[:, 1].sum() * reference / y[:, 0].sum()))
        return self._either_pooling(bags, Weibull(reference, typical=typical))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags
