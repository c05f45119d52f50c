"""SCC-MIL as a PyMC model: the twin of `subcategories` and `subcategory_priors`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad

from bayesmil.models import subcategory_priors as priors
from bayesmil.models.subcategories import LARGEST_LOG_P, LARGEST_R, Loss, Network, Parts


def network_data(network: Network, loss: Loss, prior: priors.NetworkPrior) -> dict[str, np.ndarray]:
    """The values of the graph's ``pm.Data`` variables."""
    mean, sd = (Parts.of(values, prior.n_subcategories) for values in (prior.mean, prior.sd))
    data = {
        "X": network.rows.astype(np.float64),
        "bag_index": network.segments.spread(np.arange(len(loss.y), dtype=np.int32)),
        "size": network.segments.sizes.astype(np.float64),
        "label": loss.y.astype(np.int32),
        "anchor": mean.M,
        "anchor_sd": sd.M,
        "pooling_center": np.array(float(prior.fixed_r or mean.log_r)),
    }
    if loss.margin is not None:
        data |= {"loss_weight": loss.weights, "margin": np.array(float(loss.margin))}
    return data


def build_network(
    data: Mapping[str, np.ndarray], learn_r: bool, coords: Mapping[str, Any]
) -> pm.Model:
    """The model on standardised features. The dim "input" is the features, then the bias."""
    count, first = data["anchor"].shape[1], ("input", "subcategory")
    dims = {
        "X": ("instance", "input"),
        "bag_index": "instance",
        "anchor": first,
        "anchor_sd": first,
    }
    dims |= dict.fromkeys(("size", "label", "loss_weight"), "bag")
    inputs = [*map(str, coords["feature"]), "(bias)"]
    with pm.Model(
        coords={"input": inputs, "subcategory": range(count), "bag": coords["bag"]}
    ) as model:
        given = {name: pm.Data(name, values, dims=dims.get(name)) for name, values in data.items()}
        offsets = given["anchor_sd"] * pm.Normal("M_raw", dims=first)
        M = pm.Deterministic("M", given["anchor"] + offsets, dims=first)
        w = pm.Normal("w", 0, priors.SECOND_LAYER_SPREAD / np.sqrt(count), dims="subcategory")
        b = pm.Deterministic("b", pm.Normal("b_centred", 0, priors.INTERCEPT_SD) - w.sum() / 2)
        r = given["pooling_center"]
        if learn_r:
            r = LARGEST_R ** pt.sigmoid(pm.Normal("r_raw", r, priors.POOLING_SD))
            r = pm.Deterministic("r", r)

        log_p = -pt.softplus(-(pt.sigmoid(given["X"] @ M) @ w + b))
        log_bag = _log_generalised_mean(log_p, r, given["bag_index"], given["size"])
        if "margin" in given:
            short = given["margin"] + (2 * given["label"] - 1) * (0.5 - pt.exp(log_bag))
            cost = given["loss_weight"] * pt.maximum(short, 0) ** 2
            pm.Potential("generalised_likelihood", -cost, dims="bag")
        else:
            logits = log_bag - pt.log1mexp(log_bag)
            pm.Bernoulli("y", logit_p=logits, observed=given["label"], dims="bag")
    return model


def _log_generalised_mean(log_p: Any, r: Any, bag_index: Any, size: Any) -> Any:
    def bag_sum(values: Any) -> Any:
        return pt.zeros_like(size)[bag_index].inc(values)

    # PyTensor has no maximum by segment. This soft one is near enough to prevent underflow, and
    # the result does not depend on it.
    top = disconnected_grad(pt.log(bag_sum(pt.exp(3 * log_p)) + 1e-300) / 3)
    total = bag_sum(pt.exp(r * (log_p - top[bag_index])))
    return pt.minimum(top + pt.log(total / size) / r, LARGEST_LOG_P)
