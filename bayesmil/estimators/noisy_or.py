"""What the classifiers under noisy-OR share."""

from typing import Any

import numpy as np
import pandas as pd

from bayesmil.bags import Bags
from bayesmil.data.segments import Segments
from bayesmil.estimators.classifier import BagClassifier
from bayesmil.estimators.tables import interval_table, interval_tails, summary_of
from bayesmil.estimators.weights import Weighted
from bayesmil.models.poolings.noisy_or import responsibility


class NoisyOrClassifier(BagClassifier, Weighted):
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
