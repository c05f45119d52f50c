"""Whether a few instances carry the label, or the whole bag."""

import numpy as np
import xarray as xr

from bayesmil.bags.matrices import listing
from bayesmil.inference.checks.verdict import Check

WHOLE, _FEW = 0.4, 0.6
"""Below the first focus the whole bag is said to carry it, and above the second a few instances."""
_SENTENCES = (
    "The whole bag carries the label{}: every instance differs a little. Instance scores and maps "
    "rank the instances, and locate nothing.",
    "Neither a few instances nor the whole bag clearly carry the label{}: both may count.",
    "A few instances carry the label{}: those that stand out in their bag.",
)


def check_focus(idata: xr.DataTree) -> Check | None:
    """A sentence for each kind of task, if the focus was learned."""
    if "focus" not in idata["posterior"]:
        return None
    means = idata["posterior"]["focus"].mean(("chain", "draw"))
    values, sentences = np.atleast_1d(means), []
    kinds = np.digitize(values, (WHOLE, _FEW))
    for kind in np.unique(kinds):
        own = values[kinds == kind]
        ends = " to ".join(dict.fromkeys(f"{end:.2f}" for end in (own.min(), own.max())))
        whose = ""
        if len(own) < len(values):
            whose = f" in the tasks {listing(means['task'].to_numpy()[kinds == kind])}"
        sentences.append(_SENTENCES[kind].format(f"{whose} (focus {ends})"))
    return Check("focus", "ok", " ".join(sentences))
