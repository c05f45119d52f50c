"""The default fit by ArviZ's diagnostics, between seeds, and beside nutpie on the same gradient."""

import time
from typing import Any, NamedTuple
from unittest import mock

import arviz as az
import numpy as np

from bayesmil import MIRVM
from bayesmil.inference.sampling.weights import Weights, warm_up
from benchmarks import data
from benchmarks.harness import Context, markdown_table, target, timed_fit

RACED = ("musk1", "elephant", "tiger")


class Health(NamedTuple):
    """Over the weights and the intercept. `ends` are those of the weights' 90% intervals."""

    rhat: float
    bulk: float
    tail: float
    divergent: float
    length: int
    seconds: float
    ends: np.ndarray


def run(context: Context) -> dict[str, str]:
    names = ["musk1"] if context.quick else [*data.SEVEN_SETS, *data.STUDIES]
    short = {"draws": 10, "tune": 10, "sample_kwargs": {"max_length": 1}} if context.quick else {}
    calls = [(name, seed, short) for name in names for seed in (0, 1)]
    fits, rows = context.map(health, calls, label="default fits"), []
    for name, *pair in zip(names, fits[::2], fits[1::2], strict=True):
        rhat, divergent = max(fit.rhat for fit in pair), max(fit.divergent for fit in pair)
        bulk, tail = min(fit.bulk for fit in pair), min(fit.tail for fit in pair)
        first, second = (fit.ends for fit in pair)
        moves = np.abs(first - second) / np.diff(first + second, axis=0) * 2
        target(f"{name}: healthy", rhat <= 1.02 and min(bulk, tail) >= 400 and divergent < 0.005)
        target(f"{name}: stable ends", (moved := np.quantile(moves.max(axis=0), 0.95)) < 0.15)
        work = [f"{np.mean([fit[k] for fit in pair]):,.0f}" for k in (4, 5)]
        rows.append(
            [
                name,
                f"{rhat:.3f}",
                f"{bulk:.0f}",
                f"{tail:.0f}",
                f"{divergent:.2%}",
                f"{moved:.0%}",
                *work,
            ]
        )
    header = ["largest R-hat", "least bulk ESS", "least tail ESS", "divergent", "ends move by"]
    tables = {"mixing": markdown_table(["set", *header, "trajectories", "CPU seconds"], rows)}
    if context.quick:
        return tables
    theirs, rows = context.map(by_nutpie, [(name,) for name in RACED], label="nutpie"), []
    for name, rate in zip(RACED, theirs, strict=True):
        pair = [fit for (own, *_), fit in zip(calls, fits, strict=True) if own == name]
        ours = np.mean([fit.bulk / fit.seconds for fit in pair])
        target(f"{name}: twice as fast as nutpie", ours >= 2 * rate)
        rows.append([name, f"{ours:.0f}", f"{rate:.0f}", f"{ours / rate:.1f}"])
    header = ["least bulk ESS a second", "the default", "nutpie on its gradient", "ratio"]
    return tables | {"mixing-nutpie": markdown_table(header, rows)}


def training(name: str) -> tuple[Any, np.ndarray]:
    """The first training fold; or a whole study, with its first class against the rest."""
    dataset = data.load(name)
    if name in data.STUDIES:
        return dataset.bags, (dataset.y > 0).astype(int)
    train = dataset.folds()[0][0]
    return dataset.bags[train], dataset.y[train]


def health(name: str, seed: int, settings: dict[str, Any]) -> Health:
    bags, y = training(name)
    timed_fit(MIRVM(draws=4, tune=1, progress=False), bags[::2], y[::2])  # To compile the products.
    model, seconds = timed_fit(MIRVM(progress=False, random_state=seed, **settings), bags, y)
    idata, varies = model.idata_, np.isfinite(model.precision_)
    draws = idata["posterior"].to_dataset()[["coef", "intercept"]].isel(feature=varies)
    stats: Any = idata.children.get("sample_stats", {})
    bulk, tail = (float(az.ess(draws, method=k).to_dataarray().min()) for k in ("bulk", "tail"))
    return Health(
        float(az.rhat(draws).to_dataarray().max()),
        bulk,
        tail,
        float(np.mean(stats.get("diverging", 0))),
        idata.attrs.get("trajectories", 0),
        seconds,
        model.feature_relevance()[["lower", "upper"]].to_numpy()[varies].T,
    )


def by_nutpie(name: str) -> float:
    """Its least ESS a second at its defaults, in the coordinates that our warm-up has fitted."""
    import nutpie
    from nutpie.compiled_pyfunc import from_pyfunc

    with mock.patch("bayesmil.inference.auto.warm_up", side_effect=warm_up) as spy:
        timed_fit(MIRVM(draws=4, progress=False, random_state=0), *training(name))
    chains = spy.call_args.args[0]
    ours: Weights = chains.target
    start = chains.state.u[0]

    def density(u: np.ndarray) -> tuple[float, np.ndarray]:
        with np.errstate(all="ignore"):
            state = ours.state(u[None])
        return float(state.log_density[0]), state.gradient[0]

    def weights(u: np.ndarray) -> dict[str, np.ndarray]:
        return {"theta": ours.coordinates.at(u[None]).theta.ravel()}

    compiled = from_pyfunc(
        len(start),
        lambda: density,
        lambda *_: weights,
        [np.dtype(float)],
        [weights(start)["theta"].shape],
        ["theta"],
        make_initial_point_fn=lambda _: start.copy(),
    )
    began = time.process_time()
    trace = nutpie.sample(compiled, draws=500, chains=4, cores=1, seed=0, progress_bar=False)
    seconds, theta = time.process_time() - began, trace["posterior"]["theta"]
    return float(az.ess(theta).where(theta.std(("chain", "draw")) > 0).min()) / seconds
