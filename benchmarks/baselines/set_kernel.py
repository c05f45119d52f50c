"""An SVM on the normalised set kernel of Gärtner, Flach, Kowalczyk and Smola (2002)."""

import numpy as np
from sklearn.svm import SVC

from bayesmil.data.segments import Segments
from benchmarks.baselines.base import Baseline


class SetKernelSVM(Baseline):
    """k(A, B) = s(A, B) / sqrt(s(A, A) s(B, B)), where s sums an RBF over all pairs of instances.

    The RBF is exp(-gamma |a - b|^2 / features).
    """

    gives_probabilities = False

    def __init__(self, *, C: float = 10, gamma: float = 1) -> None:
        self.C = C
        self.gamma = gamma

    def _fit(self, Z: np.ndarray, bags: Segments, y: np.ndarray) -> None:
        self.instances_, self.bags_ = Z, bags
        sums = np.zeros((len(y), len(y)))
        squares = np.square(Z).sum(axis=1)
        for i, bag in enumerate(bags.split(Z)):
            end = bags.offsets[i + 1]
            by_instance = self._sums(bag, Z[:end], squares[:end])
            sums[i, : i + 1] = sums[: i + 1, i] = np.add.reduceat(
                by_instance, bags.offsets[: i + 1]
            )
        self.norms_ = np.sqrt(sums.diagonal())
        kernel = sums / np.outer(self.norms_, self.norms_)
        self.svm_ = SVC(kernel="precomputed", C=self.C).fit(kernel, y)

    def _bag_scores(self, Z: np.ndarray, bags: Segments) -> np.ndarray:
        squares = np.square(self.instances_).sum(axis=1)
        rows = []
        for bag in bags.split(Z):
            # Centring keeps the distances within a far-off bag accurate in single precision.
            own = bag - bag.mean(axis=0)
            norm = np.sqrt(max(self._sums(own, own, np.square(own).sum(axis=1)).sum(), len(bag)))
            rows.append(self.bags_.sum(self._sums(bag, self.instances_, squares)) / norm)
        return self.svm_.decision_function(np.array(rows) / self.norms_)

    def _sums(self, bag: np.ndarray, others: np.ndarray, squares: np.ndarray) -> np.ndarray:
        """For each row of `others`, whose squared norms are given, its RBF summed over `bag`."""
        exponent = (2 * bag) @ others.T
        exponent -= squares
        exponent -= np.square(bag).sum(axis=1)[:, None]
        exponent *= self.gamma / bag.shape[1]
        return np.exp(exponent.clip(-60, 0, out=exponent), out=exponent).sum(axis=0, dtype=float)
