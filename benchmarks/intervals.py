"""Do the intervals hold? Coverage on simulated bags, and simulation-based calibration of NUTS."""

import warnings
from typing import Any

import numpy as np
from scipy.special import log_expit
from scipy.stats import chisquare
from sklearn.exceptions import ConvergenceWarning

from bayesmil import MIRVM, Bags
from bayesmil.datasets import make_bags
from benchmarks.harness import Context, markdown_table, verdict

HELD_OUT = 200
SEEDS = {"laplace": {100: 100, 300: 100, 1000: 100}, "nuts": {100: 20, 300: 40, 1000: 20}}
RANKS, BINS = 99, 10


def run(context: Context) -> dict[str, str]:
    return {"intervals-coverage": coverage(context), "intervals-sbc": calibration(context)}


def coverage(context: Context) -> str:
    rows = []
    for inference, plan in {"laplace": {100: 2}}.items() if context.quick else SEEDS.items():
        for n_bags, n_seeds in plan.items():
            calls = [(inference, n_bags, seed) for seed in range(n_seeds)]
            results = np.array(context.map(covered, calls, label=f"{inference}, {n_bags} bags"))
            means, errors = results.mean(axis=0), results.std(axis=0, ddof=1) / np.sqrt(n_seeds)
            cells = [f"{m:.1%} ± {e:.1%}" for m, e in zip(means[:3], errors, strict=False)]
            met = verdict(all(0.85 <= round(share, 9) <= 0.95 for share in means[:3]))
            warned = f"{means[3]:.0%}" if inference == "laplace" else ""
            target = f"85 to 95%: {met}" if n_bags >= 300 else "none"
            rows.append([inference, str(n_bags), str(n_seeds), *cells, warned, target])
    header = ["inference", "bags", "data sets", "real weights", "bag probabilities"]
    return markdown_table([*header, "instance probabilities", "`diagnose()` warns", "target"], rows)


def covered(inference: str, n_bags: int, seed: int) -> list[float]:
    """The shares of true values inside their 90% intervals, and whether the verdict warned."""
    data = make_bags(n_bags + HELD_OUT, 50, 5, random_state=seed)
    assert data.coef is not None and data.bag_proba is not None and data.instance_proba is not None
    short = {"chains": 1, "tune": 300, "draws": 500} if inference == "nuts" else {}
    model = quietly_fit(data.bags[:n_bags], data.y[:n_bags], inference, seed, **short)
    real, test = data.coef != 0, data.bags[n_bags:]
    pairs = [
        (model.feature_relevance()[real], data.coef[real]),
        (model.predict_interval(test), data.bag_proba[n_bags:]),
        (model.predict_interval(test, "instance"), np.concatenate(data.instance_proba[n_bags:])),
    ]
    shares = [np.mean((t["lower"] <= truth) & (truth <= t["upper"])) for t, truth in pairs]
    return [*shares, float(inference == "laplace" and not trusts_laplace(model))]


def trusts_laplace(model: MIRVM) -> bool:
    return all(c.status == "ok" for c in model.diagnose().checks if c.name == "approximation")


def calibration(context: Context) -> str:
    """Draw parameters and labels from the prior; the truth's posterior rank must be uniform."""
    rows = []
    for prior in ("ridge",) if context.quick else ("hierarchical", "ard", "ridge"):
        (ranks,) = context.map(sbc_ranks, [(prior, 6 if context.quick else 200)], label=prior)
        counts = [np.bincount(column * BINS // (RANKS + 1), minlength=BINS) for column in ranks.T]
        central = np.mean((ranks >= 5) & (ranks < 95))
        p_values = [f"{chisquare(count).pvalue:.2f}" for count in counts]
        rows.append([prior, str(len(ranks)), *p_values, f"{central:.1%}"])
    names = ["weight 1", "weight 2", "weight 3", "intercept", "bag-size term", "log-likelihood"]
    return markdown_table(["prior", "fits", *names, "inside the central 90%"], rows)


def sbc_ranks(prior: str, n_fits: int) -> np.ndarray:
    """Labels of one class cannot be fitted. Selecting on the labels leaves the ranks uniform."""
    data = make_bags(40, 3, 1, size_range=(1, 6), random_state=0)
    model = MIRVM(prior=prior, inference="nuts", random_state=0)
    drawn = model.sample_prior_predictive(data.bags, data.y, draws=5 * n_fits)
    labels = drawn.prior_predictive["y"].to_numpy()[0]
    ranks = []
    for k in np.flatnonzero(np.ptp(labels, axis=1))[:n_fits]:
        fit = quietly_fit(data.bags, labels[k], "nuts", k, prior=prior, chains=1, draws=5 * RANKS)
        truth = quantities(drawn.prior.isel(chain=0, draw=[k]), data.bags, labels[k])
        draws = fit.idata_.posterior.isel(chain=0, draw=slice(None, None, 5))
        ranks.append((quantities(draws, data.bags, labels[k]) < truth).sum(axis=0))
    return np.array(ranks)


def quantities(draws: Any, bags: Bags, y: np.ndarray) -> np.ndarray:
    """Each draw's parameters, and its log-likelihood by the product formula."""
    coef, intercept, size = (draws[v].to_numpy() for v in ("coef", "intercept", "bag_size_coef"))
    log_sizes = np.log(bags.sizes) - np.log(bags.sizes).mean()
    total = np.zeros(len(coef))
    for bag, log_size, label in zip(bags, log_sizes, y, strict=True):
        negative = log_expit(-(bag @ coef.T + intercept + size * log_size)).sum(axis=0)
        total += np.log(-np.expm1(negative)) if label else negative
    return np.column_stack([coef, intercept, size, total])


def quietly_fit(bags: Bags, y: np.ndarray, inference: str, seed: int, **settings: Any) -> MIRVM:
    """Short single chains would warn about their effective sample size on every fit."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return MIRVM(inference=inference, progress=False, random_state=seed, **settings).fit(
            bags, y
        )
