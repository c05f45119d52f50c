"""Priors as users read them, and the names under which they may set a scale."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from bayesmil.models.parts import Normal

type Scales = Mapping[str, float]
"""An estimator's `prior_scales`."""

_SHOWN = {
    "b": ("intercept", "an average instance's logit"),
    "c": ("bag_size_coef", "the coefficient itself"),
    "focus_logit": ("focus", "its logit"),
    "group_logit": ("group_sd", "the logit of a fifth of it"),
    "log_gaps": ("cut_points", "the logarithm of each gap between two"),
    "log_noise": ("noise", "its logarithm, in standard deviations of the labels"),
}


class Described(NamedTuple):
    """The `prior` is `of` the parameter or a function of it. A `scale` may be set by the user."""

    prior: str
    of: str
    scale: float | None = None

    @classmethod
    def normal(cls, normal: Normal, of: str) -> "Described":
        return cls(f"Normal({np.mean(normal.mean):.3g}, {normal.sd:.3g})", of, float(normal.sd))


def _shown(name: str) -> tuple[str, str]:
    return _SHOWN.get(name, (name.removeprefix("log_"), "its logarithm"))


def rescaled(normals: Mapping[str, Normal], scales: Scales) -> dict[str, Normal]:
    """A parameter that is held stays so."""
    return {
        name: normal._replace(sd=normal.sd and scales.get(_shown(name)[0], normal.sd))
        for name, normal in normals.items()
    }


def described(normals: Mapping[str, Normal]) -> dict[str, Described]:
    """Those that are not held, under the names that `idata_` has."""
    free = {_shown(name): normal for name, normal in normals.items() if normal.sd}
    return {name: Described.normal(normal, of) for (name, of), normal in free.items()}
