"""mi-Graph (Zhou, Sun and Li 2009): a set kernel in which each clique of a bag counts once."""

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from bayesmil.data.segments import Segments
from benchmarks.baselines.base import Baseline


class MIGraph(Baseline):
    """k(A, B) = sum_ab w_a w_b rbf(a, b) / (sum_a w_a sum_b w_b), normalised to k(A, A) = 1.

    ``1 / w_a`` counts the instances of its bag that are nearer to ``a`` than the bag's instances
    are on average, by the Gaussian distance ``1 - rbf``. The RBF is exp(-|a - b|^2 / features).
    """

    gives_probabilities = False

    def __init__(self, *, C: float = 10) -> None:
        self.C = C

    def _fit(self, Z: np.ndarray, bags: Segments, y: np.ndarray) -> None:
        self.instances_, self.bags_ = Z, bags
        self.weights_ = np.concatenate([_weights(bag) for bag in bags.split(Z)])
        self.svm_ = SVC(kernel="precomputed", C=self.C).fit(self._kernel(Z, bags), y)

    def _bag_scores(self, Z: np.ndarray, bags: Segments) -> np.ndarray:
        return self.svm_.decision_function(self._kernel(Z, bags))

    def _kernel(self, Z: np.ndarray, bags: Segments) -> np.ndarray:
        squares, rows = np.square(self.instances_).sum(axis=1), []
        for bag in bags.split(Z):
            exponent = (2 * bag) @ self.instances_.T - squares - np.square(bag).sum(axis=1)[:, None]
            rbf = np.exp((exponent / bag.shape[1]).clip(-60, 0))
            rows.append(self.bags_.sum(_weights(bag) @ rbf * self.weights_))
        return np.array(rows)


def _weights(bag: np.ndarray) -> np.ndarray:
    """Scaled so that the bag's kernel with itself is one."""
    alike = rbf_kernel(bag.astype(float))
    average = (alike.sum() - len(bag)) / max(len(bag) * (len(bag) - 1), 1)
    weights = 1 / np.maximum((alike > average).sum(axis=1), 1)
    return (weights / np.sqrt(weights @ alike @ weights)).astype(bag.dtype)
