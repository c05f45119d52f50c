"""What the baselines share: standardised instances in, one logit per bag out."""

from typing import Self

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.preprocessing import StandardScaler

from bayesmil.bags import Bags
from bayesmil.data.segments import Segments


class Baseline(ClassifierMixin, BaseEstimator):
    """A classifier of bags labelled 0 or 1, on features standardised over the training instances.

    Where `gives_probabilities` is false, `predict_proba` is a squashed margin: it ranks the bags
    and crosses 0.5 at the decision boundary, but its log loss means nothing.
    """

    gives_probabilities = True

    def fit(self, X: Bags, y: np.ndarray) -> Self:
        self.classes_ = np.array([0, 1])
        self.scaler_ = StandardScaler().fit(np.concatenate(list(X)))
        self._fit(*self._standardise(X), np.asarray(y))
        return self

    def decision_function(self, X: Bags) -> np.ndarray:
        return self._bag_scores(*self._standardise(X)).astype(float)

    def predict_proba(self, X: Bags) -> np.ndarray:
        scores = self.decision_function(X)
        return expit(np.column_stack([-scores, scores]))

    def predict(self, X: Bags) -> np.ndarray:
        return (self.decision_function(X) > 0).astype(int)

    def _standardise(self, X: Bags) -> tuple[np.ndarray, Segments]:
        Z = self.scaler_.transform(np.concatenate(list(X)))
        return Z.astype(np.float32), Segments(X.sizes)

    def _fit(self, Z: np.ndarray, bags: Segments, y: np.ndarray) -> None:
        raise NotImplementedError

    def _bag_scores(self, Z: np.ndarray, bags: Segments) -> np.ndarray:
        raise NotImplementedError


class InstanceBaseline(Baseline):
    """A baseline that also scores each instance."""

    def predict_instance_proba(self, X: Bags) -> list[np.ndarray]:
        Z, bags = self._standardise(X)
        return bags.split(expit(self._instance_scores(Z).astype(float)))

    def _instance_scores(self, Z: np.ndarray) -> np.ndarray:
        raise NotImplementedError
