"""Ordinary classifiers on the mean of each bag's instances."""

from typing import Any

import numpy as np
from scipy.special import logit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegressionCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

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


def _means(Z: np.ndarray, bags: Segments) -> np.ndarray:
    return bags.weighted_rows(bags.spread(1 / bags.sizes), Z)
