"""Average the posteriors of several models."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from bayesmil.bags import Bags
from bayesmil.data.scaling import Scaling
from bayesmil.data.training import Tasks
from bayesmil.inference.posteriors.draws import Level, Posterior
from bayesmil.inference.posteriors.linearised import shifted

_LEAST = 1e-12


def stacking_weights(left_out: np.ndarray, pseudo_bags: float) -> np.ndarray:
    """The mixture weights under which bags left out of the fits are most probable.

    `left_out` has shape (members, bags): the probability of each bag's true label. A Dirichlet
    prior credits each member with `pseudo_bags` bags, so few bags give nearly equal weights. The
    problem is concave, and EM solves it.
    """
    weights = np.full(len(left_out), 1 / len(left_out))
    for _ in range(500):
        shares = weights[:, None] * left_out.clip(min=_LEAST)
        counts = (shares / shares.sum(axis=0)).sum(axis=1) + pseudo_bags
        weights = counts / counts.sum()
    return weights


@dataclass(frozen=True)
class Average:
    """A mixture: each member supplies a share of the draws, so intervals span their disagreement.

    An average of calibrated models that disagree is under-confident (Ranjan and Gneiting 2010), so
    the bags' mean probabilities have their logits multiplied by `sharpening`, and the draws follow.
    """

    members: list[Posterior]
    weights: np.ndarray
    sharpening: float

    @property
    def shape(self) -> tuple[int, int]:
        return self.members[0].shape

    @property
    def inputs(self) -> tuple[Scaling, Tasks]:
        return self.members[0].inputs

    def logits(self, bags: Bags, level: Level) -> np.ndarray:
        total = self.shape[1]
        counts = np.diff(np.round(np.cumsum(self.weights) * total), prepend=0).astype(int)
        draws = np.concatenate(
            [
                member.logits(bags, level)[np.linspace(0, total - 1, count).astype(int)]
                for member, count in zip(self.members, counts, strict=True)
            ]
        )
        return draws if level == "instance" else shifted(draws, self._bag_logits(bags))

    def proba(self, bags: Bags, level: Level) -> np.ndarray:
        return self._mean(bags, level) if level == "instance" else expit(self._bag_logits(bags))

    def _mean(self, bags: Bags, level: Level) -> np.ndarray:
        return self.weights @ [member.proba(bags, level) for member in self.members]

    def _bag_logits(self, bags: Bags) -> np.ndarray:
        return self.sharpening * logit(self._mean(bags, "bag").clip(_LEAST, 1 - _LEAST))
