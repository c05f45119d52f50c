"""Judge a fit from its `idata_` alone."""

import xarray as xr

from bayesmil.inference.diagnosis.approximation import check_approximation
from bayesmil.inference.diagnosis.calibration import check_calibration
from bayesmil.inference.diagnosis.convergence import check_convergence, sampling_problems
from bayesmil.inference.diagnosis.loo import check_loo
from bayesmil.inference.diagnosis.verdict import Diagnosis

__all__ = ["Diagnosis", "diagnose", "sampling_problems"]


def diagnose(idata: xr.DataTree) -> Diagnosis:
    """Check convergence, the kind of posterior, PSIS-LOO and calibration.

    The root's attributes say how the fit was made: `inference` ("laplace", "nuts" or "map"),
    `converged`, `n_bags`, and optionally `generalised` and `judge_on`. A Laplace fit adds
    `linearisation_error` and `determined_parameters`.
    """
    loo, held_out = check_loo(idata)
    return Diagnosis(
        (
            check_convergence(idata),
            *check_approximation(idata),
            loo,
            check_calibration(idata, held_out),
        )
    )
