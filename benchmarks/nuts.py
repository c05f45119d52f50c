"""The health of NUTS at its defaults, and its efficiency beside the textbook centred model."""

import time
from typing import Any

import arviz as az
import numpy as np

from bayesmil import MIRVM
from benchmarks import data
from benchmarks.harness import Context, markdown_table, target

SETS = ("musk1", "musk2", "elephant", "tiger")
HEADER = ["largest R-hat", "least bulk ESS", "divergent draws", "CPU seconds"]


def run(context: Context) -> dict[str, str]:
    names = SETS[:1] if context.quick else SETS
    short = {"draws": 20, "tune": 20, "chains": 2} if context.quick else {}
    calls = [(ours, name, short) for name in names] + [(textbook, "musk1", short)]
    *fits, centred = context.map(measure, calls, label="NUTS")
    health = [[name, *cells(fit)] for name, fit in zip(names, fits, strict=True)]
    for name, (rhat, ess, divergent, seconds) in zip(names, fits, strict=True):
        target(f"{name}: a healthy run", rhat <= 1.01 and ess >= 400 and divergent <= 0.001)
        target(f"{name}: 25 effective draws a second", ess / seconds >= 25 or name != "musk2")
    rates = [ess / seconds for _, ess, _, seconds in (fits[0], centred)]
    target("50 times the textbook's ESS per second", rates[0] >= 50 * rates[1])
    efficiency = [
        ["bayesmil", *cells(fits[0]), f"{rates[0]:.2f}"],
        ["textbook, centred", *cells(centred), f"{rates[1]:.2f}"],
    ]
    return {
        "nuts-health": markdown_table(["set", *HEADER], health),
        "nuts-efficiency": markdown_table(["Musk1", *HEADER, "least ESS per second"], efficiency),
    }


def cells(result: tuple[float, ...]) -> list[str]:
    rhat, ess, divergent, seconds = result
    return [f"{rhat:.3f}", f"{ess:.0f}", f"{divergent:.2%}", f"{seconds:.0f}"]


def measure(sample: Any, name: str, settings: dict[str, int]) -> tuple[float, ...]:
    """Time warm-up and sampling. A token run first takes the compilation out of the time."""
    dataset = data.load(name)
    draw = sample(dataset)
    draw(draws=4, tune=4, chains=1)
    start = time.process_time()
    trace = draw(**settings)
    seconds = time.process_time() - start
    coef = trace.posterior["coef"]
    coef = coef.isel(feature=(coef.std(("chain", "draw")) > 0).to_numpy())
    divergent = float(trace.sample_stats["diverging"].mean())
    return float(az.rhat(coef).max()), float(az.ess(coef).min()), divergent, seconds


def ours(dataset: data.Dataset) -> Any:
    def draw(**settings: Any) -> Any:
        model = MIRVM(inference="nuts", progress=False, random_state=0, **settings)
        return model.fit(dataset.bags, dataset.y).idata_

    return draw


def textbook(dataset: data.Dataset) -> Any:
    """Gamma(0.01, 0.01) precisions and centred weights, under nutpie's defaults."""
    import nutpie
    import pymc as pm
    import pytensor.tensor as pt

    X = np.concatenate(list(dataset.bags)).astype(float)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    bag = np.repeat(np.arange(len(dataset.y)), dataset.bags.sizes)
    with pm.Model(coords={"feature": np.arange(X.shape[1])}) as model:
        precision = pm.Gamma("precision", 0.01, 0.01, dims="feature")
        coef = pm.Normal("coef", tau=precision, dims="feature")
        logits = X @ coef + pm.Normal("intercept", 0, 5)
        sums = pt.zeros(len(dataset.y))[bag].inc(pt.softplus(logits)) + 1e-300
        pm.Bernoulli("y", logit_p=sums + pt.log1mexp(-sums), observed=dataset.y)
    compiled = nutpie.compile_pymc_model(model)

    def draw(**settings: Any) -> Any:
        settings = {"draws": 500, "chains": 4} | settings
        return nutpie.sample(compiled, seed=0, progress_bar=False, **settings)

    return draw
