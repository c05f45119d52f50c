"""Simulated labels of every kind, and an estimator for each."""

import numpy as np
import pandas as pd
from scipy.special import expit

import bayesmil as bm

KINDS = ("continuous", "share", "count", "survival", "classes", "labels")
LEAST_SCORE = dict(zip(KINDS, [0.85, 0.25, 0.5, 0.7, 0.85, 0.85], strict=True))
COEF = np.array([1.5, -1.0, 0.0])


def simulate(kind, n_bags=150, seed=0, sizes=(1, 9)):
    """Bags and labels. Instance logits are ``x @ COEF``, less 1 for shares and counts."""
    rng = np.random.default_rng(seed)
    arrays = [rng.normal(size=(size, 3)) for size in rng.integers(*sizes, n_bags)]
    bags = bm.Bags(arrays, ids=[f"b{k}" for k in range(n_bags)], feature_names=["u", "v", "w"])
    mean, top = np.array([bag.mean(axis=0) @ COEF for bag in bags]), [b.max(0) for b in bags]
    if kind == "continuous":
        return bags, 10 + rng.normal(mean, 0.3)
    if kind == "survival":
        time, followed = rng.weibull(1.5, n_bags) * np.exp(-mean / 1.5), rng.exponential(3, n_bags)
        return bags, pd.DataFrame({"time": np.minimum(time, followed), "event": time < followed})
    if kind in ("share", "count"):
        counts = np.array([rng.binomial(1, expit(bag @ COEF - 1)).sum() for bag in bags])
        return bags, counts / bags.sizes if kind == "share" else counts
    top = np.array(top)[:, :2]
    if kind == "labels":
        return bags, pd.DataFrame(top > 1, columns=["wren", "owl"]).astype(int)
    return bags, np.where(top.max(axis=1) > 1.2, np.array(["wren", "owl"])[top.argmax(1)], "none")


def estimator(kind, **settings):
    settings = {"inference": "laplace", "draws": 200, "random_state": 0} | settings
    if kind in ("classes", "labels"):
        return bm.MultiClassMIL(bm.MIRVM(**settings), "none" if kind == "classes" else None)
    return bm.MILSurvival(**settings) if kind == "survival" else bm.MILRegressor(kind, **settings)
