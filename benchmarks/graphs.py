"""NUTS on each kind of PyMC graph, against the other methods and the simulated truth.

Every graph takes its own compilation, so the tests sample only a few. Run this after a change to
a graph or a sampler. Each figure is an error, and should lie below its bound.
"""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import arviz as az
import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score

from bayesmil import MIRVM, SCCMIL, Bags, MILOrdinal, MILRegressor, MILSurvival, MultiTaskMIRVM
from bayesmil.datasets import make_bags
from benchmarks.harness import Context, markdown_table
from benchmarks.harness.tables import target

Errors = Iterator[tuple[str, float, float]]
"""What was measured, its value, and its bound."""
QUIET: dict[str, Any] = {"progress": False, "random_state": 0}
DRAWS = "chain", "draw"


def nuts(draws: int, tune: int, chains: int = 2) -> dict[str, Any]:
    return {"inference": "nuts", "draws": draws, "tune": tune, "chains": chains, **QUIET}


def interval_gap(first: Any, second: Any, bags: Bags, level: str) -> float:
    a, b = (m.predict_interval(bags, level)[["mean", "lower", "upper"]] for m in (first, second))
    return float(np.abs(a - b).to_numpy().mean())


def weight_gaps(ours: Any, theirs: Any, of_means: float, of_sds: float) -> Errors:
    a, b = ours.feature_relevance(), theirs.feature_relevance()
    yield "gap of the means, in sds", (abs(a["mean"] - b["mean"]) / b["sd"]).max(), of_means
    yield "relative gap of the sds", abs(a["sd"] / b["sd"] - 1).max(), of_sds


def fractional_weights() -> Errors:
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(200, 2)), rng.uniform(0.5, 5, 200)
    y = (rng.logistic(size=200) < X[:, 0]).astype(int)
    plain = LogisticRegression(alpha=0, solver="newton-cholesky").fit(X, y, weights)
    design, spread = np.c_[X, np.ones(200)], weights * plain.predict_proba(X).prod(axis=1)
    sd = np.sqrt(np.linalg.inv(design.T * spread @ design).diagonal()[:2])
    table = MIRVM(precision=1e-3, **nuts(300, 200)).fit(X, y, weights).feature_relevance()
    yield "gap to logistic regression", abs(table["mean"] - plain.coef_[0]).max(), 0.03
    yield "relative gap of the sds", abs(table["sd"] / sd - 1).max(), 0.15


def fixed_precisions() -> Errors:
    data = make_bags(500, 3, 2, size_range=(1, 5), random_state=0)
    sampled = MIRVM(precision=1.0, **nuts(1000, 100)).fit(data.bags, data.y)
    gaussian = MIRVM(precision=1.0, inference="laplace", **QUIET).fit(data.bags, data.y)
    yield from weight_gaps(gaussian, sampled, 0.3, 0.12)
    for level in ("bag", "instance"):
        yield f"gap of {level} intervals", interval_gap(gaussian, sampled, data.bags, level), 0.01
    tight = MIRVM(precision=100.0, **nuts(1000, 100)).fit(data.bags, data.y)
    sensitivity = az.psense_summary(tight.idata_, var_names="coef")["prior"][data.coef != 0]
    yield "0.1 over the sensitivity to a prior that is too tight", 0.1 / sensitivity.min(), 1


def prior(name: str) -> Errors:
    data = make_bags(500, 3, 2, size_range=(1, 5), random_state=0)
    posterior = MIRVM(prior=name, **nuts(200, 100)).fit(data.bags, data.y).idata_["posterior"]
    means = np.asarray(posterior["coef"].mean(DRAWS))
    yield "error of the weights", abs(means - np.asarray(data.coef)).max(), 0.5
    yield "precisions that never move", int((posterior["precision"].std(DRAWS) == 0).sum()), 1


def kernel() -> Errors:
    """The first instance of a positive bag lies in one of four clusters."""
    rng, y = np.random.default_rng(0), np.arange(220) % 2
    X = rng.normal(size=(220, 5, 3))
    X[:, 0] += y[:, None] * rng.choice(4 * np.vstack([np.eye(2, 3), -np.eye(2, 3)]), 220)
    model = MIRVM(kernel="rbf", n_landmarks=60, **nuts(150, 150)).fit(X[:120], y[:120])
    yield "1 - held-out AUC", 1 - roc_auc_score(y[120:], model.predict_proba(X[120:])[:, 1]), 0.15


def covariates() -> Errors:
    """A year adds 0.08 to each instance's log odds, and each site its own."""
    rng = np.random.default_rng(0)
    age, site, X = rng.normal(60, 10, 600), rng.integers(4, size=600), rng.normal(size=(600, 3, 3))
    logits = 1.5 * X[..., 0] + (0.08 * (age - 60) + site - 3)[:, None]
    y = (rng.logistic(size=logits.shape) < logits).any(axis=1)
    bags = Bags(X, covariates=pd.DataFrame({"age": age, "site": np.array([*"abcd"])[site]}))
    model = MIRVM(**nuts(200, 200, 1)).fit(bags[:300], y[:300])
    plain = MIRVM(inference="laplace", **QUIET).fit(X[:300], y[:300]).predict_proba(X[300:])
    change = log_loss(y[300:], model.predict_proba(bags[300:])) - log_loss(y[300:], plain)
    yield "change in held-out log loss", change, -0.05
    means = model.covariate_effects()["mean"]
    rises = [means["age"], *np.diff(means[["site: a", "site: b", "site: d"]])]
    yield "effects of the wrong sign or order", sum(rise <= 0 for rise in rises), 1


def outcome(kind: str) -> Errors:
    rng, coef = np.random.default_rng(0), np.array([1.5, -1, 0])
    bags = Bags([rng.normal(size=(size, 3)) for size in rng.integers(1, 9, 120)])
    mean = np.array([bag.mean(axis=0) @ coef for bag in bags])
    make: Callable[..., Any]
    if kind == "share":
        make = partial(MILRegressor, "share")
        y = np.array([rng.binomial(1, expit(bag @ coef - 1)).mean() for bag in bags])
    elif kind == "survival":
        make = partial(MILSurvival, pooling="softmax")
        time, followed = rng.weibull(1.5, 120) * np.exp(-mean / 1.5), rng.exponential(3, 120)
        y = np.c_[np.minimum(time, followed), time < followed]
    elif kind == "ordinal":
        make, y = partial(MILOrdinal, pooling="mean"), np.digitize(rng.logistic(mean), [-1, 0, 1])
    elif kind == "groups":
        make, bags = partial(MILRegressor, pooling="mean"), Bags(bags, groups=np.arange(120) // 6)
        y = rng.normal(mean + rng.normal(0, 0.5, 20).repeat(6), 0.7)
    else:
        make, y = partial(MILRegressor, pooling="softmax"), 10 + rng.normal(mean, 0.3)
    ours, theirs = make(draws=400, **QUIET).fit(bags, y), make(**nuts(400, 300)).fit(bags, y)
    yield from weight_gaps(ours, theirs, 0.35, 0.25)
    table = theirs.feature_relevance()
    yield "error of the weights, in sds", (abs(table["mean"] - coef) / table["sd"]).max(), 3.5


def quartiles(make: Callable[..., Any], draws: int, names: str) -> Errors:
    """Below a quartile of NUTS's draws lies about a quarter of the default's, and so on."""
    data = make_bags(60, 8, 2, size_range=(1, 6), random_state=0)
    bags = Bags(data.bags, tasks=["a", "b"] * 30)
    ours, theirs = (
        make(**how).fit(bags, data.y) for how in ({"draws": draws, **QUIET}, nuts(1000, 400))
    )
    for name in names.split():
        a, b = (model.idata_["posterior"][name] for model in (ours, theirs))
        levels = b.quantile([0.25, 0.5, 0.75], DRAWS)
        gaps = abs((a < levels).mean(DRAWS) - levels["quantile"])
        yield f"gap at the quartiles of {name}", float(gaps.mean()), 0.07
    yield "gap of instance intervals", interval_gap(ours, theirs, bags, "instance"), 0.02


GRAPHS: dict[str, Callable[[], Errors]] = {
    "weighted bags": fractional_weights,
    "fixed precisions": fixed_precisions,
    "ard": partial(prior, "ard"),
    "ridge": partial(prior, "ridge"),
    "kernel": kernel,
    "covariates": covariates,
    "share": partial(outcome, "share"),
    "continuous": partial(outcome, "continuous"),
    "survival": partial(outcome, "survival"),
    "ordinal": partial(outcome, "ordinal"),
    "groups": partial(outcome, "groups"),
    "tasks": partial(
        quartiles,
        partial(MultiTaskMIRVM, share_mean=True, borrow="all"),
        1000,
        "coef intercept precision pooling",
    ),
    "SCC-MIL": partial(
        quartiles,
        partial(SCCMIL, n_subcategories=3),
        3000,
        "r first_layer_scale second_layer_scale bag_proba",
    ),
}


def errors_of(graph: str) -> list[tuple[str, float, float]]:
    with warnings.catch_warnings(action="ignore"):  # Of short runs.
        return list(GRAPHS[graph]())


def run(context: Context) -> dict[str, str]:
    graphs, rows = list(GRAPHS)[: 1 if context.quick else None], []
    results = context.map(errors_of, [(graph,) for graph in graphs], label="Graphs")
    for graph, errors in zip(graphs, results, strict=True):
        for name, value, bound in errors:
            target(f"{graph}: {name} below {bound}", value < bound)
            rows.append([graph, name, float(value), str(bound)])
    return {"graphs": markdown_table(["graph", "measure", "value", "bound"], rows)}
