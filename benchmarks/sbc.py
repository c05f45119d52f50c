"""Simulation-based calibration of the samplers (Talts et al. 2018).

With parameters and labels drawn from the prior, the truth's rank in the posterior is uniform.
"""

import warnings
from typing import Any

import numpy as np
from scipy.special import log_expit
from scipy.stats import chisquare

from bayesmil import MIRVM, Bags
from bayesmil.datasets import make_bags
from benchmarks.harness import Context, markdown_table

RANKS, BINS, THINNING = 99, 10, 5
RUNS = [("auto", "hierarchical"), ("nuts", "hierarchical"), ("nuts", "ard"), ("nuts", "ridge")]


def run(context: Context) -> dict[str, str]:
    runs, n_fits = (RUNS[:1], 1) if context.quick else (RUNS, 100)
    results, rows = context.map(sbc_ranks, [(*run, n_fits) for run in runs], label="SBC"), []
    for (inference, prior), ranks in zip(runs, results, strict=True):
        counts = [np.bincount(column * BINS // (RANKS + 1), minlength=BINS) for column in ranks.T]
        central = np.mean((ranks >= 5) & (ranks < 95))
        p_values = [f"{chisquare(count).pvalue:.2f}" for count in counts]
        rows.append([inference, prior, len(ranks), *p_values, f"{central:.1%}"])
    names = ["weight 1", "weight 2", "weight 3", "intercept", "bag-size term", "log-likelihood"]
    header = ["inference", "prior", "fits", *names, "inside the central 90%"]
    return {"sbc": markdown_table(header, rows)}


def sbc_ranks(inference: str, prior: str, n_fits: int) -> np.ndarray:
    """Labels of one class cannot be fitted. Selecting on the labels leaves the ranks uniform."""
    data = make_bags(40, 3, 1, size_range=(1, 6), random_state=0)
    model = MIRVM(prior=prior, inference=inference, positive=1, progress=False, random_state=0)
    drawn = model.sample_prior_predictive(data.bags, data.y, draws=5 * n_fits)
    labels = drawn.prior_predictive["y"].to_numpy()[0]
    model.set_params(chains=1, draws=THINNING * RANKS)
    if inference == "auto":
        model.set_params(tune=200, sample_kwargs={"max_length": 1})
    ranks = []
    for k in np.flatnonzero(np.ptp(labels, axis=1))[:n_fits]:
        with warnings.catch_warnings(action="ignore"):  # Of short runs.
            model.set_params(random_state=k).fit(data.bags, labels[k])
        truth = quantities(drawn.prior.isel(chain=0, draw=[k]), data.bags, labels[k])
        draws = model.idata_.posterior.isel(chain=0, draw=slice(None, None, THINNING))
        ranks.append((quantities(draws, data.bags, labels[k]) < truth).sum(axis=0))
    return np.array(ranks)


def quantities(draws: Any, bags: Bags, y: np.ndarray) -> np.ndarray:
    """Each draw's parameters, and its log-likelihood by the product formula."""
    names = "coef", "intercept", "bag_size_coef", "focus"
    coef, intercept, size, focus = (draws[name].to_numpy() for name in names)
    log_sizes = np.log(bags.sizes) - np.log(bags.sizes).mean()
    total = np.zeros(len(coef))
    for bag, log_size, label in zip(bags, log_sizes, y, strict=True):
        mean = (logits := bag @ coef.T + intercept + size * log_size).mean(axis=0)
        negative = log_expit(-mean - focus * (logits - mean)).sum(axis=0)
        total += np.log(-np.expm1(negative)) if label else negative
    return np.column_stack([coef, intercept, size, total])
