"""Read what the checks need from a tree."""

import numpy as np
import xarray as xr

_JUDGED = "coef intercept bag_size_coef covariate_effect noise concentration shape"


def judged_draws(idata: xr.DataTree) -> np.ndarray:
    """The parameters that a fit is judged on, less constant ones: (parameter, chain, draw)."""
    posterior = idata["posterior"].dataset
    shape = posterior.sizes["chain"], posterior.sizes["draw"]
    parts = [
        posterior[name].transpose(..., "chain", "draw").to_numpy().reshape(-1, *shape)
        for name in idata.attrs.get("judge_on", _JUDGED).split()
        if name in posterior
    ]
    values = np.concatenate([np.empty((0, *shape)), *parts])
    return values[(values != values[:, :1, :1]).any(axis=(1, 2))]


def pointwise(idata: xr.DataTree) -> tuple[np.ndarray, np.ndarray] | None:
    """The log-likelihood, of shape (bag, chain, draw), and the labels, if the tree has them."""
    if not {"log_likelihood", "observed_data"} <= set(idata.children):
        return None
    values = idata["log_likelihood"].dataset["y"].transpose(..., "chain", "draw").to_numpy()
    return values, idata["observed_data"].dataset["y"].to_numpy()


def is_binary(idata: xr.DataTree) -> bool:
    """Whether the labels are 0 and 1, and not shares, counts, measurements or times."""
    return "fit_stats" not in idata.children or "n_informative" not in idata["fit_stats"]


def is_point(idata: xr.DataTree) -> bool:
    """Whether the fit is a point estimate, which is kept as a single draw."""
    sizes = idata["posterior"].sizes
    return sizes["chain"] * sizes["draw"] == 1


def task_prefix(name: object) -> str:
    """What begins a sentence about one task, whose name is empty if the model has none."""
    return f"Task {name!r}: " if name != "" else ""


def tasks_of(idata: xr.DataTree) -> list[tuple[object, np.ndarray]]:
    """Each task's name, and the positions of its bags in the groups by bag."""
    if "fit_stats" not in idata.children:
        return [("", np.arange(idata["observed_data"].sizes["bag"]))]
    stats = idata["fit_stats"]
    names, index = stats["task"].to_numpy().tolist(), stats["task_index"].to_numpy()
    return [(name, np.flatnonzero(index == task)) for task, name in enumerate(names)]
