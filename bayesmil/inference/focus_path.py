"""The posterior of the focus under Laplace's method, from modes at a few values of it.

The data often know little more than the product of the weights and the focus, which no Gaussian
follows. So the draws around the central mode are shared out among all the modes.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import expit, softmax

from bayesmil.models.layout import Layout
from bayesmil.models.parts import Normal
from bayesmil.models.poolings.focused import FOCUS

_LOGITS = np.linspace(-7, 7, 281)


@dataclass(frozen=True)
class FocusPath:
    """The `chances` of each of `_LOGITS`; and the `modes`, of shape (focus, task, parameter)."""

    layout: Layout
    chances: np.ndarray
    modes: np.ndarray

    @classmethod
    def through(
        cls,
        layout: Layout,
        found: Mapping[float, tuple[float, np.ndarray]],
        lowest: float,
        prior: Normal,
    ) -> Self:
        """From the log evidence and the mode at each logit. There is no mass below the `lowest`."""
        logits = sorted(found)
        evidence, modes = zip(*map(found.__getitem__, logits), strict=True)
        density = CubicSpline(expit(logits), evidence)(expit(_LOGITS))
        density -= ((_LOGITS - prior.mean) / prior.sd) ** 2 / 2
        return cls(layout, softmax(np.where(lowest <= _LOGITS, density, -np.inf)), np.array(modes))

    @property
    def center(self) -> float:
        """The posterior mean of the logit."""
        return float(self.chances @ _LOGITS)

    def spread(
        self,
        theta: np.ndarray,
        mode: np.ndarray,
        steps: np.ndarray,
        sd: np.ndarray,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Move draws from the `mode` at the `center`, in place. Return their new mean and sd.

        Each mode gets the chance of the focuses nearest to its own. A draw's step in the weights
        grows as they do, and its intercept's bend as the square of the focused step.
        """
        (w, b), modes = (np.s_[..., self.layout[k]] for k in "wb"), np.array([mode, *self.modes])
        logits = modes[:, 0, self.layout[FOCUS].start]
        nearest = np.abs(expit(logits)[:, None] - expit(_LOGITS)).argmin(axis=0)
        levels = (rng.permutation(len(theta)) + 0.5) / len(theta)
        own = nearest[self.chances.cumsum().searchsorted(levels)]
        growth = np.linalg.norm(modes[w], axis=-1, keepdims=True) + 1e-9
        growth /= growth[0]
        sharper = growth * (expit(logits) / expit(logits[0]))[:, None, None]
        bend = (mode[b] + steps[b] - theta[b]) * sharper[own] ** 2
        np.add(modes[own], steps, out=theta)
        theta[w] += (growth[own] - 1) * steps[w]
        theta[b] -= bend
        shares, variance = np.bincount(own, minlength=len(modes)) / len(own), sd**2
        mean = np.tensordot(shares, modes, 1)
        variance[w] *= np.tensordot(shares, growth**2, 1)
        variance += np.tensordot(shares, (modes - mean) ** 2, 1)
        mean[b] -= bend.mean(axis=0)
        return mean, np.sqrt(variance)
