"""Join posteriors of one class against the rest into probabilities of several classes."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, softmax

from bayesmil.bags import Bags
from bayesmil.data.scaling import Scaling
from bayesmil.data.training import Tasks
from bayesmil.inference.posteriors.draws import Level, Posterior

_SLOPE_SD, _OFFSET_SD, _LEAST_SLOPE = 0.3, 1.0, 0.1


@dataclass(frozen=True)
class Link:
    """``P(class k) = softmax_k(slope * logit_k + offset_k)``, where a background has zero.

    At a slope of one and no offsets, classes occur independently, given that at most one does. But
    each member has learned from the others' bags too, so that rule counts some evidence twice.
    """

    slope: float
    offsets: np.ndarray
    background: int | None = None
    """Its position among the classes."""

    def scores(self, logits: np.ndarray) -> np.ndarray:
        """From (..., members, units) to (..., classes, units)."""
        scores = self.slope * logits + self.offsets[:, None]
        return scores if self.background is None else np.insert(scores, self.background, 0, axis=-2)


def learn_link(left_out: np.ndarray, y: np.ndarray, background: int | None) -> Link:
    """The most probable link, given logits (members, bags) from fits without the bag.

    `y` has the position of each bag's class. The slope is at most one.
    """

    def cost(point: np.ndarray) -> float:
        log_proba = log_softmax(Link(point[0], point[1:], background).scores(left_out), axis=0)
        penalty = ((point[0] - 1) / _SLOPE_SD) ** 2 + ((point[1:] / _OFFSET_SD) ** 2).sum()
        return penalty / 2 - log_proba[y, np.arange(len(y))].sum()

    bounds = [(_LEAST_SLOPE, 1), *[(None, None)] * len(left_out)]
    best = minimize(cost, np.r_[1.0, np.zeros(len(left_out))], bounds=bounds).x
    return Link(float(best[0]), best[1:], background)


@dataclass(frozen=True)
class Classes:
    """A member for each class but a background. Without a `link`, a bag may have several."""

    members: list[Posterior]
    link: Link | None

    @property
    def shape(self) -> tuple[int, int]:
        return self.members[0].shape

    @property
    def inputs(self) -> tuple[Scaling, Tasks]:
        return self.members[0].inputs

    def draws(self, bags: Bags, level: Level) -> np.ndarray:
        """Probabilities of shape (chains * draws, classes, units).

        An instance has at most one class, or else that of the background, which may be unnamed.
        """
        logits = np.stack([member.logits(bags, level) for member in self.members], axis=1)
        if self.link is None:
            return expit(logits)
        if level == "bag":
            return softmax(self.link.scores(logits), axis=1)
        background = self.link.background
        proba = softmax(np.insert(logits, background or 0, 0, axis=1), axis=1)
        return proba[:, 1:] if background is None else proba
