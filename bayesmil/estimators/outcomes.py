"""What `MILRegressor` and `MILSurvival` share: predictions through an `Outcome`."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesmil.bags import Bags
from bayesmil.data.training import Training
from bayesmil.estimators.machine import Form, RelevanceMachine
from bayesmil.estimators.tables import (
    check_room,
    draws_array,
    interval_table,
    interval_tails,
    summary_of,
)
from bayesmil.estimators.validation import check_choice
from bayesmil.inference.fit import Fit
from bayesmil.inference.posteriors.contributions import contributions
from bayesmil.inference.posteriors.draws import Level
from bayesmil.models.likelihoods.outcome import Outcome
from bayesmil.models.model import Model
from bayesmil.models.parts import Pooling
from bayesmil.models.poolings.log_sum_exp import LogSumExp, SoftMaximum
from bayesmil.models.poolings.mean import Mean, MeanProbability
from bayesmil.models.priors.shrinkage import Normal, Shrinkage

POOLINGS: dict[str, type[Pooling]] = {"mean": Mean, "softmax": SoftMaximum}
_NAMES = {Mean: "mean", MeanProbability: "mean", SoftMaximum: "softmax", LogSumExp: "sum"}


def form(pooling: Pooling, outcome: Outcome) -> Form:
    """With the priors of both."""
    own = {outcome.parameter: Normal(*outcome.prior)}
    own |= {name: Normal(*SoftMaximum.prior) for name in pooling.parameters}
    return Form(pooling, outcome, typical=outcome.typical, own=own)


class OutcomeEstimator(RelevanceMachine):
    pooling: str
    _outcome: Outcome
    _reference: np.ndarray
    """In each draw, the mean value of the training bags."""

    def predict(self, X: Any) -> np.ndarray:
        """The posterior mean of each bag's expected label; for survival, of its risk."""
        bags = self._new_data(X)
        return self._blockwise(bags, lambda block: self._draws(block, "bag").mean(axis=0))

    def predict_posterior(self, X: Any, level: Level = "bag") -> xr.DataArray:
        """Draws of what `predict` averages, or of the same for each instance by itself."""
        check_choice("level", level, ("bag", "instance"))
        bags, (chains, draws) = self._new_data(X), self._posterior.shape
        check_room(bags, level, chains * draws)
        values = self._blockwise(bags, lambda block: self._draws(block, level), level)
        return draws_array(bags, level, values, chains, "prediction")

    def predict_interval(self, X: Any, level: Level = "bag", *, prob: float = 0.9) -> pd.DataFrame:
        """Predictions with equal-tailed posterior intervals.

        Returns
        -------
        DataFrame
            A row per bag or instance, with `mean`, `lower` and `upper`. For a bag those are of its
            expected label or its risk, and `new_lower` and `new_upper` bound the label itself: for
            survival, the time of the event. For an instance they are what a bag of such instances
            would get, for each one that it counts. Its `contribution` is its part of the bag's
            `mean`: they add up to that, for a measurement less the training bags' average.
        """
        check_choice("level", level, ("bag", "instance"))
        tails, bags = interval_tails(prob), self._new_data(X)

        def summarise(block: Bags) -> np.ndarray:
            values = self._posterior.logits(block, level)
            summary = summary_of(self._shown(values, block, level), tails)
            if level == "instance":
                return summary
            return np.vstack([summary, self._new_bounds(values, block.sizes, tails)])

        summary = self._blockwise(bags, summarise, level)
        table = interval_table(bags, level, summary[:3])
        if level == "bag":
            return table.assign(new_lower=summary[3], new_upper=summary[4])
        if self._outcome.ratio in ("odds", "rate"):
            per = bags.sizes if self._offers().outcome == "share" else np.ones(len(bags))
            return table.assign(contribution=table["mean"] / per.repeat(bags.sizes))
        parts = self._blockwise(bags, lambda b: contributions(self._posterior, b, self._reference))
        return table.assign(contribution=self._outcome.unit[1] * parts)

    @property
    def _in_draws(self) -> Any:
        """The outcome under each draw, for values of shape (draws, units)."""
        return self._outcome.at(self._posterior.function.layout.split(self._posterior.of_task(0)))

    def _draws(self, bags: Bags, level: Level) -> np.ndarray:
        return self._shown(self._posterior.logits(bags, level), bags, level)

    def _shown(self, values: np.ndarray, bags: Bags, level: Level) -> np.ndarray:
        if level == "bag":
            return self._outcome.expected(values, bags.sizes)
        return self._outcome.of_instances(values)

    def _new_bounds(
        self, values: np.ndarray, sizes: np.ndarray, tails: tuple[float, float]
    ) -> np.ndarray:
        """Every bag has the same seed, so that its bounds do not depend on the others."""
        outcome, repeats = self._in_draws, 1 + 4000 // len(values)
        drawn = (
            outcome.draw(np.tile(own[:, None], repeats), size, np.random.default_rng(0))
            for own, size in zip(values.T, sizes, strict=True)
        )
        return np.transpose([np.quantile(own, tails, method="inverted_cdf") for own in drawn])

    def _information(self, bags: Bags) -> np.ndarray:
        values, theta = self._posterior.logits(bags, "bag"), self._posterior.of_task(0)
        outcome = self._outcome.at(self._posterior.function.layout.split(theta.mean(axis=0)))
        weight = outcome.information(values.mean(axis=0), bags.sizes)
        return np.log1p(values.var(axis=0) * weight) / 2

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("pooling", self.pooling, ("auto", *POOLINGS))

    def _either_pooling(self, bags: Bags, outcome: Outcome) -> list[Form]:
        """In bags of one, the two are the same."""
        names = [self.pooling] if self.pooling != "auto" else [*POOLINGS][: bags.sizes.max()]
        return [form(POOLINGS[name](), outcome) for name in names]

    def _results(self, model: Model[Shrinkage], data: Training, fit: Fit) -> dict[str, Any]:
        return super()._results(model, data, fit) | {
            "pooling_": _NAMES[type(model.pooling)],
            "_outcome": model.likelihood,
            "_reference": np.average(fit.logits, -1, data.weights[data.kept]).ravel(),
        }
