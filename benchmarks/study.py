"""Covariates on simulated studies, and unusual bags."""

import warnings
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import StratifiedKFold

from bayesmil import MIRVM, Bags, read_bags
from bayesmil.datasets import make_study
from benchmarks import data
from benchmarks.calibration import FOLDER
from benchmarks.harness import (
    Context,
    interval_cell,
    interval_scores,
    markdown_table,
    target,
    timed_fit,
)

QUIET: dict[str, Any] = {"progress": False, "random_state": 0}
QUICK = MIRVM(inference="laplace", draws=200, **QUIET)
N_STUDIES = 24


def run(context: Context) -> dict[str, str]:
    return {
        "study-effects": effects(context),
        "study-checks": checks(context),
        "study-unusual": unusual(context),
    }


def effects(context: Context) -> str:
    rows = []
    for inference in ("laplace",) if context.quick else ("auto", "laplace"):
        seeds = range(1 if context.quick else N_STUDIES)
        found = np.mean(context.map(on_study, [(inference, s) for s in seeds], label=inference), 0)
        rows.append([inference, *(interval_cell(*three) for three in found)])
        target(f"{inference}: 85 to 95%", all(0.85 <= three[0] <= 0.95 for three in found))
    return markdown_table(["inference", "age (per decade) and sex", "sites"], rows)


def on_study(inference: str, seed: int) -> list[np.ndarray]:
    with TemporaryDirectory() as folder:
        study = make_study(folder, random_state=seed)
        bags, y = read_bags(
            study.slides, labels=study.labels, bag="patient", covariates=["age", "sex", "site"]
        )
        assert y is not None
        model, _ = timed_fit(MIRVM(inference=inference, **QUIET), bags, y)
    units = np.where(study.effects.index == "age", 10, 1)
    table = (
        model.covariate_effects().loc[study.effects.index, ["lower", "upper"]].mul(units, axis=0)
    )
    scores = interval_scores(table, units * study.effects.to_numpy())
    return [scores[:, :2].mean(axis=1), scores[:, 2:].mean(axis=1)]


def checks(context: Context) -> str:
    seeds = [(seed,) for seed in range(1 if context.quick else 10)]
    plain, adjusted = np.mean(context.map(at_new_sites, seeds, label="new sites"), axis=0)
    gap = max(context.map(gap_to_logistic_regression, seeds, label="bags of one"))
    target("the adjusted model has the lower log loss at new sites", adjusted < plain)
    target("effects within half an sd of logistic regression's", gap < 0.5)
    rows = [
        ["log loss at new sites, without site as a covariate", plain],
        ["the same, with it", adjusted],
        ["bags of one: the largest gap to logistic regression's effects, in posterior sds", gap],
    ]
    return markdown_table([f"over {len(seeds)} simulated studies", ""], rows)


def at_new_sites(seed: int) -> list[float]:
    """A site's stain shows in four features. At the six training sites it goes with the label."""
    rng = np.random.default_rng(seed)
    effect, site = rng.normal(size=26), np.r_[np.arange(300) % 6, 6 + np.arange(600) % 20]
    stain = np.r_[effect[:6], rng.normal(size=20)]
    X = rng.normal(size=(900, 6, 12))
    X[..., -4:] += stain[site, None, None]
    y = (rng.random((900, 6)) < expit(X[..., :2] @ [1.5, -1] - 3 + effect[site, None])).any(axis=1)
    losses = []
    for bags in (Bags(X), Bags(X, covariates={"site": site.astype(str)})):
        model, _ = timed_fit(MIRVM(**QUIET), bags[:300], y[:300])
        with warnings.catch_warnings(action="ignore"):  # Of the new sites.
            losses.append(log_loss(y[300:], model.predict_proba(bags[300:])))
    return losses


def gap_to_logistic_regression(seed: int) -> float:
    rng = np.random.default_rng(seed)
    x, age, smoker = rng.normal(size=(1000, 2)), rng.normal(60, 10, 1000), rng.random(1000) < 0.3
    y = rng.random(1000) < expit(x @ [1, -1] + 0.05 * (age - 60) + smoker - 0.5)
    bags = Bags(x[:, None], covariates={"age": age, "smoker": np.where(smoker, "yes", "no")})
    table = timed_fit(MIRVM(**QUIET), bags, y)[0].covariate_effects(prob=0.6827)
    plain = LogisticRegression(alpha=0, solver="newton-cholesky").fit(np.c_[age, smoker, x], y)
    return float(
        (2 * abs(table["mean"] - plain.coef_[0, :2]) / (table["upper"] - table["lower"])).max()
    )


def unusual(context: Context) -> str:
    names = ("musk1",) if context.quick else (*data.SEVEN_SETS, "rsna")
    shares = np.array(context.map(on_changed_bags, [(name,) for name in names], label="unusual"))
    target("at most 7% of ordinary bags", shares[:, 0].mean() <= 0.07)
    target("at least 90% of changed bags", shares[:, 1:].mean(axis=0).min() >= 0.9)
    rows = [
        [name, *(f"{share:.0%}" for share in row)]
        for name, row in zip([*names, "mean"], [*shares, shares.mean(axis=0)], strict=True)
    ]
    table = markdown_table(["set", "ordinary", "blank", "shifted", "times 3", "over 3"], rows)
    if context.quick:
        return table
    ((share, auc),) = context.map(on_another_cohort, [()], label="cq500")
    return (
        f"{table}\n\nUnder a model fitted to rsna, {share:.0%} of cq500's scans are unusual, and "
        f"the AUC over all of them is {auc:.3f}."
    )


def load(name: str) -> tuple[Bags, np.ndarray]:
    if name in data.SEVEN_SETS:
        return (found := data.load(name)).bags, found.y
    if not (path := FOLDER / f"{name}.npz").is_file():
        raise data.MissingDataError(f"{path} is missing; benchmarks/calibration.py describes it.")
    with np.load(path) as file:
        return Bags(np.split(file["X"], np.cumsum(file["sizes"])[:-1])), file["y"]


def on_changed_bags(name: str) -> np.ndarray:
    """A blank bag is all zeros. A shift is by 2 sd in every feature, each up or down."""
    (bags, y), flags = load(name), []
    shift = 2 * np.concatenate(list(bags)).std(axis=0)
    shift *= np.random.default_rng(0).choice([-1, 1], len(shift))
    changes = [(1, 0), (0, 0), (1, shift), (3, 0), (1 / 3, 0)]
    for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(y, y):
        model, _ = timed_fit(QUICK, bags[train], y[train])
        with warnings.catch_warnings(action="ignore"):  # Of other units.
            flags.append(
                [model.triage([a * bag + b for bag in bags[test]])["unusual"] for a, b in changes]
            )
    return np.hstack(flags).mean(axis=1)


def on_another_cohort() -> tuple[float, float]:
    (model, _), (bags, y) = timed_fit(MIRVM(**QUIET), *load("rsna")), load("cq500")
    return model.triage(bags)["unusual"].mean(), roc_auc_score(y, model.predict_proba(bags)[:, 1])
