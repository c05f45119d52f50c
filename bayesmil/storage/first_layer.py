"""Keep the draws of a large SCC-MIL's first layer once, and not twice.

`idata_` has them in the user's units, as `subcategory_coef`. Where dividing that by each feature's
gain gives the posterior's `draws_M` exactly, the file keeps only their biases, as `draws_M_bias`.
"""

import numpy as np
import xarray as xr

from bayesmil.models.predictors.subcategories import MANY_WEIGHTS

_FULL, _BIAS, _COEF = "draws_M", "draws_M_bias", "subcategory_coef"
_SCALING = "function/predictor/scaling"


def leave_out(groups: dict[str, xr.Dataset], idata: xr.DataTree | None) -> None:
    """In place, from an estimator's `groups` by path."""
    posterior = groups.get("/state/posterior", xr.Dataset())
    if idata is None or _FULL not in posterior or posterior[_FULL].size <= MANY_WEIGHTS:
        return
    M, gain = posterior.variables[_FULL], groups[f"/state/posterior/{_SCALING}"]["gain"].data
    if _COEF in idata["posterior"] and np.array_equal(_weights(idata, gain), M.data[..., :-1, :]):
        groups["/state/posterior"] = posterior.drop_vars(_FULL).assign({_BIAS: M.isel(input=-1)})


def put_back(state: xr.DataTree, idata: xr.DataTree) -> None:
    """In place."""
    posterior = state.children.get("posterior")
    if posterior is not None and _BIAS in posterior.data_vars:
        weights = _weights(idata, posterior[_SCALING]["gain"].data)
        M = np.concatenate([weights, posterior.variables[_BIAS].data[..., None, :]], axis=-2)
        posterior[_FULL] = xr.Variable(("chain", "draw", "task", "input", "subcategory"), M)
        del posterior[_BIAS]


def _weights(idata: xr.DataTree, gain: np.ndarray) -> np.ndarray:
    return (idata["posterior"][_COEF].data / np.where(gain > 0, gain, 1)).mT[:, :, None]
