"""Ordinary classifiers on the mean of each bag's instances."""

from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import logit, logsumexp, softmax
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from bayesmil.bags import Bags
from bayesmil.data.segments import Segments
from benchmarks.baselines.base import Baseline

_LEAST = 1e-6


class _Pooled(Baseline):
    def _classifier(self) -> Any:
        raise NotImplementedError

    def _fit(self, Z: np.ndarray, bags: Segments, y: np.ndarray) -> None:
        self.model_ = make_pipeline(StandardScaler(), self._classifier()).fit(_means(Z, bags), y)

    def _bag_scores(self, Z: np.ndarray, bags: Segments) -> np.ndarray:
        return logit(self.model_.predict_proba(_means(Z, bags))[:, 1].clip(_LEAST, 1 - _LEAST))


class PooledLogistic(_Pooled):
    """Ridge logistic regression, with C chosen by 3-fold log loss on the training bags."""

    def predict_proba(self, X: Bags) -> np.ndarray:
        """Of any number of classes."""
        proba = self.model_.predict_proba(_means(*self._standardise(X))).clip(min=_LEAST)
        return proba / proba.sum(axis=1, keepdims=True)

    def _classifier(self) -> Any:
        return LogisticRegressionCV(
            alphas=np.logspace(3, -1, 5),
            cv=3,
            l1_ratios=(0,),
            scoring="neg_log_loss",
            max_iter=1000,
        )


class PooledSVM(_Pooled):
    """An RBF SVM (C = 10, gamma = 1 / features), with Platt's scaling from five inner folds."""

    def _classifier(self) -> Any:
        return CalibratedClassifierCV(SVC(C=10), ensemble=False)


class PooledForest(_Pooled):
    """scikit-learn's random forest at its defaults."""

    def _classifier(self) -> Any:
        return RandomForestClassifier(random_state=0)


def ridge_cox(X: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
    """The risks of `new` rows. Three inner folds choose the penalty, by the partial likelihood.

    `y` has the columns time and event. Ties are treated as by Breslow.
    """
    X, new = map(StandardScaler().fit(X).transform, (X, new))

    def cost(w: np.ndarray, rows: np.ndarray, penalty: float) -> tuple[float, np.ndarray]:
        (time, event), risk = y[rows].T, X[rows] @ w
        at_risk = np.where(time >= time[event == 1, None], risk, -np.inf)
        slopes = softmax(at_risk, axis=1).sum(axis=0) - event
        value = logsumexp(at_risk, axis=1).sum() - event @ risk + penalty * w @ w / 2
        return value, slopes @ X[rows] + penalty * w

    def fitted(rows: np.ndarray, penalty: float) -> np.ndarray:
        return minimize(cost, np.zeros(X.shape[1]), (rows, penalty), "L-BFGS-B", jac=True).x

    def held_out(penalty: float) -> float:
        folds = StratifiedKFold(3, shuffle=True, random_state=0).split(X, y[:, 1])
        return sum(cost(fitted(train, penalty), test, 0)[0] for train, test in folds)

    return new @ fitted(np.arange(len(X)), min(np.logspace(0, 4, 9), key=held_out))


def _means(Z: np.ndarray, bags: Segments) -> np.ndarray:
    return bags.weighted_rows(bags.spread(1 / bags.sizes), Z)
