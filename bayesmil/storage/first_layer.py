"""Keep the draws of a large SCC-MIL's first layer once, and not twice.

`idata_` has them in the user's units, as `subcategory_coef`. Where dividing that by each feature's
gain gives the posterior's `draws_M` exactly, the file keeps only their biases, as `draws_M_bias`.
"""

import numpy as np
import xarray as xr

from bayesmil.models.predictors.subcategories import MANY_WEIGHTS

_FULL, _BIAS = "draws_M", "draws_M_bias"


def leave_out(state: xr.DataTree, idata: xr.DataTree | None) -> None:
    """In place."""
    posterior = state.children.get("posterior")
    if idata is None or posterior is None or _FULL not in posterior.data_vars:
        return
    M = posterior.variables[_FULL]
    if M.size <= MANY_WEIGHTS or "subcategory_coef" not in idata["posterior"]:
        return
    if np.array_equal(_weights(posterior, idata), M.data[..., :-1, :]):
        posterior[_BIAS] = M.isel(input=-1)
        del posterior[_FULL]


def put_back(state: xr.DataTree, idata: xr.DataTree) -> None:
    """In place."""
    posterior = state.children.get("posterior")
    if posterior is not None and _BIAS in posterior.data_vars:
        bias = posterior.variables[_BIAS].data[..., None, :]
        M = np.concatenate([_weights(posterior, idata), bias], axis=-2)
        posterior[_FULL] = xr.Variable(("chain", "draw", "task", "input", "subcategory"), M)
        del posterior[_BIAS]


def _weights(posterior: xr.DataTree, idata: xr.DataTree) -> np.ndarray:
    gain = posterior["function/predictor/scaling"].variables["gain"].data[0]
    coef = idata["posterior"].variables["subcategory_coef"].data
    return (coef / np.where(gain > 0, gain, 1)).mT[:, :, None]
