"""Join posteriors of one class against the rest into probabilities of several classes."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, softmax

from bayesmil.bags import Bags
from bayesmil.data.scaling import Scaling
from bayesmil.data.tasks import Tasks
from bayesmil.inference.posteriors.draws import Level, Posterior

_SLOPE_SD, _MIXING_SD, _OFFSET_SD = 0.3, 0.2, 1.0


@dataclass(frozen=True)
class Link:
    """``P(class) = softmax(mixing @ logits + offsets)``, where a background has zero.

    With the identity and no offsets, classes occur independently, given that at most one does. But
    each member has learned from the others' bags too, so that rule counts some evidence twice.
    """

    mixing: np.ndarray
    offsets: np.ndarray
    background: int | None = None
    """Its position among the classes."""

    def scores(self, logits: np.ndarray) -> np.ndarray:
        """From (..., members, units) to (..., classes, units)."""
        scores = self.mixing @ logits + self.offsets[:, None]
        return scores if self.background is None else np.insert(scores, self.background, 0, axis=-2)


def learn_link(
    left_out: np.ndarray, y: np.ndarray, weights: np.ndarray, background: int | None
) -> Link:
    """The most probable link, given logits (members, bags) from fits without the bag.

    `y` has the position of each bag's class. The prior on `mixing` is centred on a multiple of the
    identity, which is at most one.
    """
    count, bags = len(left_out), np.arange(len(y))

    def link(u: np.ndarray) -> Link:
        own = _MIXING_SD * u[1 + count :].reshape(count, count)
        mixing = (1 + _SLOPE_SD * u[0]) * np.eye(count) + own
        return Link(mixing, _OFFSET_SD * u[1 : 1 + count], background)

    def cost(u: np.ndarray) -> tuple[float, np.ndarray]:
        log_proba = log_softmax(link(u).scores(left_out), axis=0)
        error = np.exp(log_proba)
        error[y, bags] -= 1
        error *= weights
        error = error if background is None else np.delete(error, background, axis=0)
        by_entry = error @ left_out.T
        slopes = (
            _SLOPE_SD * by_entry.trace(),
            _OFFSET_SD * error.sum(1),
            _MIXING_SD * by_entry.ravel(),
        )
        return u @ u / 2 - log_proba[y, bags] @ weights, u + np.hstack(slopes)

    bounds = [(-1 / _SLOPE_SD, 0), *[(None, None)] * (count + count**2)]
    return link(minimize(cost, np.zeros(len(bounds)), jac=True, bounds=bounds).x)


@dataclass(frozen=True)
class Joined:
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
