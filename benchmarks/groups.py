"""Several slides of each simulated patient, fitted with and without their groups."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import log_loss

from bayesmil import MIRVM, Bags
from benchmarks.harness import Context, interval_cell, interval_scores, markdown_table, target

N_PATIENTS, N_SLIDES, N_FEATURES, N_SETS = 40, 4, 10, 12
EFFECT_SD = 2.5
LABELS = ("each slide's", "the patient's", "the patient's, at random")


def run(context: Context) -> dict[str, str]:
    how: dict[str, Any] = {"inference": "laplace", "draws": 50} if context.quick else {}
    rows = []
    for labels in LABELS:
        calls = [(labels, k, how) for k in range(1 if context.quick else N_SETS)]
        without, given = np.mean(context.map(on_set, calls, label=labels), axis=0)
        for name, (loss, *cell) in {"no": without, "yes": given}.items():
            rows.append([labels, name, loss, interval_cell(*cell)])
        target(f"{labels}: groups lower the log loss", given[0] < without[0])
    header = ["the label is", "groups given", "log loss", "intervals for a slide's probability"]
    return {"groups": markdown_table(header, rows)}


def simulate(labels: str, n_patients: int, rng: np.random.Generator) -> tuple[Bags, Any, Any]:
    """Slides, their labels, and the probability of each over all effects of its patient."""
    patient = np.arange(n_patients).repeat(N_SLIDES)
    own = rng.normal(size=(n_patients, 1, N_FEATURES))[patient]
    X = own + 0.3 * rng.normal(size=(len(patient), 4, N_FEATURES))
    values = (X if labels == LABELS[0] else own)[..., :2].mean(axis=1) @ [2.0, -1.5]
    values *= labels != LABELS[2]
    y = rng.random(len(patient)) < expit(values + EFFECT_SD * rng.normal(size=n_patients)[patient])
    proba = expit(values + EFFECT_SD * rng.normal(size=(2000, 1))).mean(axis=0)
    return Bags(X, groups=patient), y if labels == LABELS[0] else y[N_SLIDES * patient], proba


def on_set(labels: str, seed: int, how: dict[str, Any]) -> list[list[float]]:
    rng, found = np.random.default_rng(seed), []
    (bags, y, _), (new, truth, proba) = (simulate(labels, n, rng) for n in (N_PATIENTS, 250))
    for X in (list(bags), bags):
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            model = MIRVM(progress=False, random_state=0, **how).fit(X, y)
            table: pd.DataFrame = model.predict_interval(new)
        found.append([log_loss(truth, table["mean"]), *interval_scores(table, proba).mean(axis=1)])
    return found
