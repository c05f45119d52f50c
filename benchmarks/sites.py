"""New hospitals with a few labelled patients, beside 300 patients of other hospitals."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score

from bayesmil import MIRVM, Bags, MultiTaskMIRVM
from benchmarks import data
from benchmarks.harness import Context, markdown_table, target
from benchmarks.multitask import QUIET, SAMPLED

COHORTS = {"lung": "tcga_lung", "kidney": "tcga_kidney"}
COUNTS, SOURCE, NEW_SHARE = (10, 20, 50), 300, 0.3
LABELS = ("", ", flipped", ", shuffled")
WAYS = ("together", "`transfer`")


def run(context: Context) -> dict[str, str]:
    cohorts, seeds = ([*COHORTS][:1], 1) if context.quick else (COHORTS, 10)
    runs = {"sites-laplace": (QUIET, COUNTS, LABELS), "sites-default": (SAMPLED, (20,), ("",))}
    tables = {}
    for name, how in (
        {"sites-laplace": (QUIET, (10,), ("",))}.items() if context.quick else runs.items()
    ):
        calls = [(cohort, seed, *how) for cohort in cohorts for seed in range(seeds)]
        found = pd.concat(context.map(one_split, calls, label=name))
        tables[name] = table(found.groupby(["way", "case"], sort=False).mean())
    return tables


def table(means: pd.DataFrame) -> str:
    for case, own in means.groupby("case", sort=False):
        judge(str(case), own.droplevel("case"))
    cells = means.apply(lambda row: f"{row.auc:.3f}, {row.loss:.3f}", axis=1).unstack(sort=False)
    return markdown_table(
        ["AUC, log loss", *cells.columns], cells.reset_index().to_numpy().tolist()
    )


def judge(case: str, means: pd.DataFrame) -> None:
    auc, loss, rivals = means["auc"], means["loss"], ["alone", "pooled"]
    for way in WAYS:
        name = f"{case}, {way}"
        target(f"{name}: AUC within .015 of the better", auc[way] >= auc[rivals].max() - 0.015)
        target(f"{name}: no worse in log loss", loss[way] <= loss[rivals].min())
        if f"{way}, flipped" in auc:
            gain, kept = auc[[way, f"{way}, flipped"]] - auc["alone"]
            target(f"{name}: flipped keeps 80% of the gain", kept >= min(gain, 0.8 * gain))
            lost = auc["alone"] - auc[f"{way}, shuffled"]
            target(f"{name}: shuffled loses at most .025", lost <= 0.025)


def split(cohort: str, rng: np.random.Generator) -> tuple[Bags, np.ndarray, np.ndarray, np.ndarray]:
    """A slide of each patient, and its label; the source's patients, and the new hospitals'.

    Each site has one subtype. Sites are new until they hold a share of each class.
    """
    dataset = data.load(COHORTS[cohort])
    first = np.flatnonzero(~dataset.slides["patients"].duplicated())
    y, site = (dataset.y[first] > 0).astype(int), dataset.slides["site"].to_numpy()[first]
    new = np.zeros(len(y), bool)
    for name in rng.permutation(np.unique(site)):
        if new[y == y[site == name][0]].mean() < NEW_SHARE:
            new |= site == name
    local = rng.permutation(np.flatnonzero(new))
    while not np.ptp(y[local[: min(COUNTS)]]):  # A fit alone needs both classes.
        rng.shuffle(local)
    return dataset.bags[first], y, rng.permutation(np.flatnonzero(~new))[:SOURCE], local


def one_split(
    cohort: str, seed: int, how: dict[str, Any], counts: tuple[int, ...], labels: tuple[str, ...]
) -> pd.DataFrame:
    bags, y, old, local = split(cohort, rng := np.random.default_rng(seed))
    test, how, rows = local[max(COUNTS) :], how | {"positive": 1}, []
    given = dict(zip(labels, (y[old], 1 - y[old], rng.permutation(y[old])), strict=False))
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        sources: Any = {name: MIRVM(**how).fit(bags[old], own) for name, own in given.items()}
        for count in counts:
            own, both = (bags[local[:count]], y[local[:count]]), np.r_[old, local[:count]]
            models = {"source as it is": sources[""], "alone": MIRVM(**how).fit(*own)}
            models["pooled"] = MIRVM(**how).fit(bags[both], y[both])
            for name, theirs in given.items():
                tasks = Bags.from_tasks({"old": (bags[old], theirs), "new": own})
                models[WAYS[0] + name] = MultiTaskMIRVM(**how).fit(*tasks)
                models[WAYS[1] + name] = sources[name].transfer(*own)
            for way, model in models.items():
                proba = model.predict_proba(Bags(bags[test], tasks=["new"] * len(test)))[:, 1]
                scores = roc_auc_score(y[test], proba), log_loss(y[test], proba)
                rows.append((way, f"{cohort}, {count}", *scores))
    return pd.DataFrame(rows, columns=["way", "case", "auc", "loss"])
