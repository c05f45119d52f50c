"""Which directions a prior on weights favours, judged from unlabelled bags.

Correlated features put most of an instance's variance into a few directions, and those along which
the instances of one bag differ anyway say least about the bag. Independent weights would spend
nearly all of a logit's variance there. So the weights are multiplied by::

    D = gain * (W + I)^(-1/4)

``W`` is the standardised features' covariance within bags, and the gain keeps a logit's variance as
it was. With independent features, or bags of one, ``D`` is near the identity. A power of -1/2
would whiten them, and hide witnesses that are themselves the main way in which instances differ.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.utils.extmath import randomized_svd

from bayesmil.data.blocks import Copied

_DIRECTIONS, _MOST_INSTANCES = 32, 2_000
"""All weaker directions of ``W`` are treated like the last of these."""


@dataclass(frozen=True)
class Damping:
    """``D = gain * (I + U diag(factors - 1) U')``, for `directions` ``U`` (features, rank)."""

    directions: np.ndarray
    factors: np.ndarray
    gain: float

    @classmethod
    def none(cls, n_features: int) -> Self:
        rank = min(_DIRECTIONS, n_features)
        return cls(np.zeros((n_features, rank)), np.ones(rank), 1.0)

    @classmethod
    def of(cls, block: Copied, rng: np.random.Generator) -> Self:
        segments, features = block.segments, block.rows[:, :-1]
        chosen, plain = segments.sample(_MOST_INSTANCES, rng), cls.none(features.shape[1])
        means = np.array([bag.mean(axis=0, dtype=float) for bag in segments.split(features)])
        rows = features[chosen].astype(float)
        if not (within := rows - means[segments.locate(chosen)[0]]).any():
            return plain
        _, lengths, found = randomized_svd(within, len(plain.factors), n_iter=4, random_state=0)
        spread = (lengths**2 / len(rows) + 1) ** 0.25
        plain.directions[:, : len(found)] = found.T * rows.any(axis=0)[:, None]
        plain.factors[: len(found)] = spread[-1] / spread
        gain = np.linalg.norm(rows) / np.linalg.norm(plain.times(rows.T))
        return cls(plain.directions, plain.factors, float(gain))

    @property
    def inverse(self) -> Self:
        return type(self)(self.directions, 1 / self.factors, 1 / self.gain)

    def times(self, weights: Any) -> Any:
        """``D @ weights``, for arrays or tensors of shape (..., features, columns)."""
        along = (self.factors - 1)[:, None] * (self.directions.T @ weights)
        return self.gain * (weights + self.directions @ along)
