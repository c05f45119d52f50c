"""Several bags of each simulated patient or site, fitted with and without their groups."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit
from sklearn.metrics import log_loss

from bayesmil import MIRVM, Bags
from benchmarks.harness import Context, interval_cell, interval_scores, markdown_table, target

N_FEATURES, N_NEW, N_SETS = 10, 1000, 12


class Study(NamedTuple):
    """The sds are of a bag's features around its group's, and of the groups' effects."""

    groups: int
    each: int
    within_sd: float
    effect_sd: float
    shared_label: bool = False
    signal: float = 1.0


STUDIES = {
    "8 sites of 20 bags": Study(8, 20, 2.0, 2.0),
    "40 patients, 4 slides with their own labels": Study(40, 4, 0.2, 2.5),
    "the same, with the patient's label": Study(40, 4, 0.2, 2.5, shared_label=True),
    "the same, with that label at random": Study(40, 4, 0.2, 2.5, shared_label=True, signal=0),
}


def run(context: Context) -> dict[str, str]:
    how: dict[str, Any] = {"inference": "laplace", "draws": 50} if context.quick else {}
    rows = []
    for name, study in STUDIES.items():
        calls = [(study, k, how) for k in range(1 if context.quick else N_SETS)]
        without, given = np.mean(context.map(on_set, calls, label=name), axis=0)
        for answer, (loss, *cell) in {"no": without, "yes": given}.items():
            rows.append([name, answer, loss, interval_cell(*cell)])
        target(f"{name}: groups lower the log loss", given[0] < without[0])
    header = ["data", "groups given", "log loss", "intervals for a bag's probability"]
    return {"groups": markdown_table(header, rows)}


def simulate(study: Study, rng: np.random.Generator) -> tuple[Bags, np.ndarray, np.ndarray]:
    """Bags, their labels, and the probability of each over all effects of its group."""
    group = np.arange(study.groups).repeat(study.each)
    shape = len(group), 1, N_FEATURES
    X = rng.normal(size=shape)[group] + study.within_sd * rng.normal(size=shape)
    X = X + 0.3 * rng.normal(size=(len(group), 4, N_FEATURES))
    values = study.signal * X[..., :2].mean(axis=1) @ [2.0, -1.5]
    y = rng.logistic(values + study.effect_sd * rng.normal(size=study.groups)[group]) > 0
    proba = expit(values + study.effect_sd * rng.normal(size=(2000, 1))).mean(axis=0)
    return Bags(X, groups=group), y[study.each * group] if study.shared_label else y, proba


def on_set(study: Study, seed: int, how: dict[str, Any]) -> list[list[float]]:
    rng, found = np.random.default_rng(seed), []
    bags, y, _ = simulate(study, rng)
    new, truth, proba = simulate(study._replace(groups=N_NEW, each=1), rng)
    for X in (list(bags), bags):
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            table = MIRVM(progress=False, random_state=0, **how).fit(X, y).predict_interval(new)
        found.append([log_loss(truth, table["mean"]), *interval_scores(table, proba).mean(axis=1)])
    return found
