"""What the estimators with a weight for each column, under noisy-OR, share."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from bayesmil.bags import Bags
from bayesmil.data.segments import Segments
from bayesmil.data.training import Training
from bayesmil.estimators.base import BagClassifier
from bayesmil.estimators.tables import interval_table, interval_tails, summary_of
from bayesmil.inference.fit import Fit
from bayesmil.inference.posteriors.draws import Draws
from bayesmil.models.model import Model
from bayesmil.models.poolings.noisy_or import responsibility
from bayesmil.models.predictors.rbf import RBF


class NoisyOrClassifier(BagClassifier):
    coef_: np.ndarray
    precision_: np.ndarray
    support_: np.ndarray
    _coef_sd: np.ndarray
    _posterior: Draws

    def predict_responsibility(self, X: Any, *, prob: float = 0.9) -> pd.DataFrame:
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

    def feature_relevance(self, *, prob: float = 0.9) -> pd.DataFrame:
        """Each weight's posterior, in the features' order.

        Returns
        -------
        DataFrame
            Indexed by feature. In the user's units: `mean`, `sd`, and the interval's `lower` and
            `upper`. Then ``z = mean / sd``, `precision` and `selected`. Unless there is a kernel,
            `effect`, `effect_lower` and `effect_upper` are the change in an instance's logit per
            standard deviation of the feature, and so compare features. `sign_probability` is the
            share of draws with the sign of the mean, or one half for a weight that is held at zero.
        """
        check_is_fitted(self)
        coef = self.idata_.posterior["coef"]
        draws = coef.to_numpy().reshape(-1, self.coef_.size)
        mean, sd = self.coef_.ravel(), self._coef_sd.ravel()
        lower, upper = np.quantile(draws, interval_tails(prob), axis=0)
        columns = {
            "mean": mean,
            "sd": sd,
            "lower": lower,
            "upper": upper,
            "z": np.divide(mean, sd, out=np.zeros_like(sd), where=sd > 0),
            "precision": np.broadcast_to(self.precision_, self.coef_.shape).ravel(),
            "selected": np.broadcast_to(self.support_, self.coef_.shape).ravel(),
        }
        if not isinstance(self._posterior.function.predictor, RBF):
            gain = self._posterior.inputs[0].gain.ravel()
            spread = np.divide(1, gain, out=np.zeros_like(gain), where=gain > 0)
            columns |= {
                "effect": mean * spread,
                "effect_lower": lower * spread,
                "effect_upper": upper * spread,
                "sign_probability": (1 + np.sign(draws * mean).mean(axis=0)) / 2,
            }
        return pd.DataFrame(columns, index=coef[0, 0].to_series().index)


def linear_results(model: Model[Any], data: Training, fit: Fit) -> dict[str, Any]:
    """The fitted attributes that are posterior means and sds in the user's units."""
    mean, sd = map(model.layout.split, fit.mean_and_sd)
    by_task = {f"{name}_": v for name, (_, v) in model.predictor.variables(mean).items()}
    by_task["_coef_sd"] = model.predictor.variables(sd)["coef"][1]
    shown = {name: data.tasks.shown(values, 0) for name, values in by_task.items()}
    return {name: v if v.ndim else float(v) for name, v in shown.items()}
