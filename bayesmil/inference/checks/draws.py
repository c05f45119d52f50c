"""Read what the checks need from a tree."""

import numpy as np
import xarray as xr


def judged_draws(idata: xr.DataTree) -> list[np.ndarray]:
    """The posterior's variables and the bags' log-likelihood, each of shape (chain, draw, ...).

    Where parameters can swap places, the attribute `judge_on` names the variables that cannot.
    """
    posterior = idata["posterior"].dataset
    variables = [posterior[name] for name in idata.attrs.get("judge_on", "").split() or posterior]
    if "log_likelihood" in idata.children:
        variables.append(idata["log_likelihood"].dataset["y"])
    return [variable.transpose("chain", "draw", ...).to_numpy() for variable in variables]


def bag_weights(idata: xr.DataTree) -> np.ndarray:
    """What the group `log_likelihood` has multiplied each bag's log density by."""
    if "sample_weight" in (given := idata.children.get("constant_data", xr.DataTree())):
        return given["sample_weight"].to_numpy()
    return np.ones(idata["observed_data"].sizes["bag"])


def pointwise(idata: xr.DataTree) -> tuple[np.ndarray, np.ndarray] | None:
    """The labels' log densities, of shape (bag, chain, draw), and the labels, if it has them."""
    if not {"log_likelihood", "observed_data"} <= set(idata.children):
        return None
    values = idata["log_likelihood"].dataset["y"].transpose(..., "chain", "draw").to_numpy()
    return values / bag_weights(idata)[:, None, None], idata["observed_data"]["y"].to_numpy()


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
