"""Judge a fit from its `idata_` alone."""

from collections.abc import Callable

import xarray as xr

from bayesmil.inference.checks import approximation
from bayesmil.inference.checks.calibration import check_calibration
from bayesmil.inference.checks.convergence import (
    check_chains,
    check_optimiser,
    sampling_problems,
)
from bayesmil.inference.checks.loo import check_loo
from bayesmil.inference.checks.verdict import Check, Diagnosis

__all__ = ["Diagnosis", "diagnose", "fit_warnings", "sampling_problems"]

_BY_METHOD: dict[str, list[Callable[[xr.DataTree], Check | None]]] = {
    "laplace": [check_optimiser, approximation.check_gibbs, approximation.check_laplace],
    "map": [check_optimiser, approximation.check_point],
    "average": [check_optimiser, approximation.check_average],
    "nuts": [check_chains, approximation.check_gibbs],
    "supplied": [check_chains, approximation.check_gibbs, approximation.check_left_out],
}


def diagnose(idata: xr.DataTree) -> Diagnosis:
    """Check convergence, the kind of posterior, PSIS-LOO and calibration.

    The root's attributes say how the fit was made: `inference`, `n_bags`, an optimiser's
    `converged`, and optionally `generalised` and `judge_on`. A Laplace fit adds
    `linearisation_error` and `determined_parameters`.
    """
    loo, held_out = check_loo(idata)
    own = filter(None, (check(idata) for check in _BY_METHOD[idata.attrs["inference"]]))
    return Diagnosis((*own, loo, check_calibration(idata, held_out)))


def fit_warnings(idata: xr.DataTree) -> list[str]:
    """What `fit` itself must say."""
    if "converged" not in idata.attrs:
        return sampling_problems(idata)
    return [] if idata.attrs["converged"] else ["The fit did not converge. Raise max_iter or tol."]
