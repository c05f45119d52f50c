"""MIL-Boost (Viola, Platt and Zhang, 2005) and MCIL-Boost (Xu, Zhu, Chang and Tu, 2012)."""

import numpy as np
from scipy import sparse
from scipy.special import expit, logit
from sklearn.cluster import KMeans

from bayesmil.data.segments import Segments
from benchmarks.baselines.base import InstanceBaseline

_BINS = 16
_STEPS = np.array([0, 0.03, 0.1, 0.25, 0.5], dtype=np.float32)


class MILBoost(InstanceBaseline):
    """Gradient boosting of decision stumps on the bags' log loss.

    A bag's probability is the generalised mean (mean of p^r)^(1/r) over its instances and over
    `n_clusters` boosted classifiers; r = 5 is the SCC-MIL paper's choice. One cluster is MIL-Boost.
    Several are MCIL-Boost: each classifier's first stump separates one k-means cluster of the
    positive bags' instances from the negative bags. Stumps split at 15 quantiles of a feature, and
    the line search tries a few steps up to 0.5.
    """

    def __init__(self, *, n_clusters: int = 1, n_rounds: int = 50, r: int = 5) -> None:
        self.n_clusters = n_clusters
        self.n_rounds = n_rounds
        self.r = r

    def _fit(self, Z: np.ndarray, bags: Segments, y: np.ndarray) -> None:
        cuts = np.sort(Z, axis=0)[np.arange(1, _BINS) * len(Z) // _BINS]
        histogram = _histogram(Z, cuts)
        positive = bags.spread(y == 1)
        cluster = np.full(len(Z), -1)
        cluster[positive] = KMeans(self.n_clusters, random_state=0).fit_predict(Z[positive])
        scores = np.zeros((self.n_clusters, len(Z)), dtype=np.float32)
        powers = expit(scores) ** self.r
        self.stumps_ = []
        for round_, k in np.ndindex(self.n_rounds, self.n_clusters):
            others = bags.sum(powers.sum(axis=0) - powers[k]).clip(min=0)
            total = (others + bags.sum(powers[k])).clip(min=np.finfo(np.float32).tiny)
            P = self._pool(total, bags)
            weights = bags.spread((y - P) / (1 - P) / total) * powers[k] * expit(-scores[k])
            if round_ == 0 and self.n_clusters > 1:
                weights = (cluster == k) / max(np.sum(cluster == k), 1) - ~positive / sum(~positive)
            below = (histogram @ weights.astype(np.float32)).reshape(-1, _BINS).cumsum(axis=1)
            edges = below[:, -1:] - 2 * below[:, :-1]
            feature, cut = np.unravel_index(np.abs(edges).argmax(), edges.shape)
            sign = np.sign(edges[feature, cut])
            votes = np.where(Z[:, feature] > cuts[cut, feature], sign, -sign)
            tried = expit(scores[k] + _STEPS[:, None] * votes) ** self.r
            P = self._pool(others + bags.sum(tried), bags)
            best = np.log(np.where(y, P, 1 - P)).sum(axis=1).argmax()
            scores[k] += _STEPS[best] * votes
            powers[k] = tried[best]
            if best:
                self.stumps_.append((k, feature, cuts[cut, feature], sign * _STEPS[best]))

    def _pool(self, total: np.ndarray, bags: Segments) -> np.ndarray:
        return ((total / bags.sizes / self.n_clusters) ** (1 / self.r)).clip(1e-6, 1 - 1e-6)

    def _cluster_scores(self, Z: np.ndarray) -> np.ndarray:
        scores = np.zeros((self.n_clusters, len(Z)))
        for k, feature, cut, step in self.stumps_:
            scores[k] += np.where(Z[:, feature] > cut, step, -step)
        return scores

    def _instance_scores(self, Z: np.ndarray) -> np.ndarray:
        return self._cluster_scores(Z).max(axis=0)

    def _bag_scores(self, Z: np.ndarray, bags: Segments) -> np.ndarray:
        powers = expit(self._cluster_scores(Z)) ** self.r
        return logit(self._pool(bags.sum(powers.sum(axis=0)), bags))


def _histogram(Z: np.ndarray, cuts: np.ndarray) -> sparse.csc_array:
    """The matrix that sums instance weights into every bin of every feature."""
    n, d = Z.shape
    bins = (cuts[:, None] < Z).sum(axis=0, dtype=np.uint8) + _BINS * np.arange(d, dtype=np.int32)
    starts = d * np.arange(n + 1, dtype=np.int32)
    return sparse.csc_array((np.ones(n * d, np.float32), bins.ravel(), starts), (_BINS * d, n))
