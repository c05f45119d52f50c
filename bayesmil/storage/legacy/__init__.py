"""Read the files of earlier releases as models of today."""

from typing import Any

import numpy as np
import xarray as xr

from bayesmil.bags import Bags
from bayesmil.data.seen import name_digests
from bayesmil.outcomes.kinds.survival import Survival, horizon
from bayesmil.storage import reading
from bayesmil.storage.legacy import format_1

_TAUGHT = ["transfer_precision", "transfer_mean", "transfer_bag_size"]


def read_model(version: int, group: xr.DataTree, results: dict[str, xr.Dataset]) -> Any:
    """From a file of any `version`: its group "bayesmil", and the groups of `idata_` by path."""
    if "event" in (observed := results.get("/observed_data", xr.Dataset())):
        results["/constant_data"] = observed[["event"]].rename(event="y")
        results["/observed_data"] = observed.drop_vars("event")
    for node in group.subtree:  # A transfer now reads the draws.
        node.dataset = node.to_dataset(inherit=False).drop_vars(_TAUGHT, errors="ignore")
    read = format_1.read_model if version == 1 else reading.read_model
    _complete(model := read(group, xr.DataTree.from_dict(results)))
    return model


def _complete(model: Any) -> None:
    """Formats 1 and 2 hold the training bags' ids and labels, and not what follows from them.

    Their noisy-OR is the plain one, which is `focus=1`. SCC-MIL's ensemble was called "laplace".
    """
    for _, part in [*getattr(model, "steps", ()), *getattr(model, "members_", {}).items()]:
        _complete(part)
    inner = getattr(model, "estimator", model)
    if hasattr(inner, "n_subcategories") and inner.inference == "laplace":
        inner.inference = "ensemble"
    if not hasattr(model, "idata_"):
        return
    if not hasattr(model, "_names"):
        vars(model).update({"focus": 1.0} if hasattr(model, "focus") else {})
        ids = model.idata_["observed_data"]["bag"].to_series().astype(str)
        ids = ids.str.replace(r"( \(.*\))?( #\d+)?$", "", regex=True)  # As `bag_labels` added them.
        model._names = name_digests(Bags(np.ones((len(ids), 1, 1)), ids=ids))
    if model._kind is Survival and not hasattr(model, "_horizon"):
        model._horizon = horizon(float(model.idata_["observed_data"]["y"].max()))
