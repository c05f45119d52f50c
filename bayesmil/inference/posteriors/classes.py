"""Join posteriors of one class against the rest into probabilities of several classes."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, softmax

from bayesmil.bags import Bags
from bayesmil.data.scaling import Scaling
from bayesmil.data.tasks import Tasks
from bayesmil.inference.posteriors.draws import Level, Posterior

_SLOPE_SD, _MIXING_SD, _OFFSET_SD = 0.3, 0.2, 1.0
"""Near the identity, which suits classes that each have instances of their own."""
_FREEDOMS = 1, 3, 9
"""Factors on the last two. Grades need more: no line sets a middle one against the rest, so its
probability must come from its neighbours' logits."""
_FIRM = 1e3
"""Of the penalty on a member's logit counting more for another class than for its own. A member
that has learned nothing gives a left-out bag of its own class a lower logit, which tells the label
in training and nowhere else."""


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
    identity, which is at most one. Laplace's evidence chooses how wide that prior is.
    """
    count, bags = len(left_out), np.arange(len(y))
    rows = np.vstack([np.ones(len(y)), left_out])

    def fitted(freedom: float) -> tuple[float, Link]:
        sd = freedom * np.r_[_OFFSET_SD, [_MIXING_SD] * count]

        def link(u: np.ndarray) -> Link:
            own = u[1:].reshape(count, -1) * sd
            return Link((1 + _SLOPE_SD * u[0]) * np.eye(count) + own[:, 1:], own[:, 0], background)

        def caused(values: np.ndarray) -> np.ndarray:
            return values if background is None else np.delete(values, background, axis=0)

        def cost(u: np.ndarray) -> tuple[float, np.ndarray]:
            log_proba = log_softmax(link(u).scores(left_out), axis=0)
            error = np.exp(log_proba)
            error[y, bags] -= 1
            by_entry = caused(error * weights) @ rows.T
            mixing = link(u).mixing
            above = (mixing - mixing.diagonal()).clip(min=0)
            below = mixing.diagonal().clip(max=0) * (background is not None)
            by_entry[:, 1:] += _FIRM * (above + np.diag(below - above.sum(axis=0)))
            slopes = np.append(_SLOPE_SD * by_entry[:, 1:].trace(), by_entry * sd)
            penalty = u @ u + _FIRM * ((above**2).sum() + below @ below)
            return penalty / 2 - log_proba[y, bags] @ weights, u + slopes

        bounds = [(-1 / _SLOPE_SD, 0), *[(None, None)] * (count + count**2)]
        best = minimize(cost, np.zeros(len(bounds)), jac=True, bounds=bounds)
        proba, scaled = caused(softmax(link(best.x).scores(left_out), axis=0)), rows * sd[:, None]
        across = (proba[:, None] * scaled).reshape(-1, len(y))
        within = block_diag(*((scaled * own * weights) @ scaled.T for own in proba))
        curvature = np.eye(len(within)) + within - (across * weights) @ across.T
        return -best.fun - np.linalg.slogdet(curvature)[1] / 2, link(best.x)

    return max(map(fitted, _FREEDOMS), key=lambda found: found[0])[1]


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
