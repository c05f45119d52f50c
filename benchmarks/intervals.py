"""Do the intervals hold? Coverage on simulated bags, and what is found in random labels."""

import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit
from sklearn.metrics import log_loss

from bayesmil import MIRVM, Bags
from bayesmil.datasets import make_bags
from bayesmil.datasets.bag_sets import BagDataset
from benchmarks.harness import Context, interval_cell, interval_scores, markdown_table, target

HELD_OUT = 200
KINDS = ("real weights", "bag probabilities", "instance probabilities")
ONE_CHAIN = {"chains": 1, "tune": 300, "draws": 2000}


class Setting(NamedTuple):
    """Simulated bags with five real features. NUTS is run on the first few of the data sets."""

    n_bags: int
    n_features: int = 50
    size_range: tuple[int, int] = (2, 20)
    n_sets: int = 20
    n_by_nuts: int = 4
    lesions: bool = False

    def __str__(self) -> str:
        size = " to ".join(map(str, dict.fromkeys(self.size_range)))
        return f"{self.n_bags:,} x {size} x {self.n_features}" + ", lesions" * self.lesions


SETTINGS = (
    Setting(60),
    Setting(100),
    Setting(300),
    Setting(1000, n_sets=10, n_by_nuts=2),
    Setting(150, 64, (300, 300), n_sets=1, n_by_nuts=0),
    Setting(150, 64, (300, 300), n_sets=4, n_by_nuts=0, lesions=True),
)


def run(context: Context) -> dict[str, str]:
    settings = [Setting(60, 10, n_sets=1, n_by_nuts=0)] if context.quick else SETTINGS
    rows, paired = [], []
    for setting in settings:
        found = {name: measure(context, setting, name) for name in ("auto", "laplace", "nuts")}
        for name in ("auto", "laplace"):
            scores, warned = found[name]
            cells = [interval_cell(*three) for three in scores.mean(axis=0)]
            rows.append([setting, name, len(scores), *cells, f"{warned.mean():.0%}"])
        weights, *others = (ours := found["auto"][0])[..., 0].mean(axis=0)
        target(f"{setting}: 87 to 97% of probabilities", all(0.87 <= c <= 0.97 for c in others))
        target(f"{setting}: 75% of weights", weights >= 0.75 or setting.n_bags < 100)
        if len(theirs := found["nuts"][0]):
            ratios = ours[: len(theirs), :, 2].mean(axis=0) / theirs[..., 2].mean(axis=0)
            cells = [interval_cell(*three) for three in theirs.mean(axis=0)]
            paired.append([setting, len(theirs), *cells, ", ".join(f"{r:.2f}" for r in ratios)])
            target(f"{setting}: interval scores within 5% of NUTS's", ratios.max() <= 1.05)
    size = "bags x instances x features"
    return {
        "intervals-coverage": markdown_table([size, "inference", "sets", *KINDS, "warned"], rows),
        "intervals-nuts": markdown_table([size, "sets", *KINDS, "auto's scores / NUTS's"], paired),
        "intervals-noise": noise(context),
    }


def measure(context: Context, setting: Setting, inference: str) -> tuple[np.ndarray, np.ndarray]:
    """For each data set: the scores of each of `KINDS`, and whether the fit warned."""
    seeds = range(setting.n_by_nuts if inference == "nuts" else setting.n_sets)
    calls = [(inference, setting, seed) for seed in seeds]
    results = context.map(covered, calls, label=f"{inference}, {setting}")
    return np.array([scores for scores, _ in results]), np.array([warned for _, warned in results])


def simulate(setting: Setting, seed: int) -> BagDataset:
    """Among hundreds of Gaussian instances no witness stands out, so labels say little of weights.

    With `lesions`, half the bags have one to six instances that lie 2 sd out in each real feature.
    """
    count, rng = setting.n_bags + HELD_OUT, np.random.default_rng([seed, 1])
    data = make_bags(count, setting.n_features, 5, size_range=setting.size_range, random_state=seed)
    if not setting.lesions:
        return data
    assert data.coef is not None
    X, moved = np.array(list(data.bags)), rng.integers(1, 7, count) * (rng.random(count) < 0.5)
    X += 2 * np.sign(data.coef) * (np.arange(X.shape[1]) < moved[:, None])[..., None]
    proba = expit(X @ data.coef - 2 * np.abs(data.coef).sum())
    bag_proba = 1 - (1 - proba).prod(axis=1)
    y = (rng.random(count) < bag_proba).astype(int)
    return replace(data, bags=Bags(X), y=y, bag_proba=bag_proba, instance_proba=list(proba))


def covered(inference: str, setting: Setting, seed: int) -> tuple[list[np.ndarray], bool]:
    data, n_bags = simulate(setting, seed), setting.n_bags
    assert data.coef is not None and data.bag_proba is not None and data.instance_proba is not None
    model, warned = fitted(data.bags[:n_bags], data.y[:n_bags], inference, seed)
    real, test = data.coef != 0, data.bags[n_bags:]
    pairs = [
        (model.feature_relevance()[real], data.coef[real]),
        (model.predict_interval(test), data.bag_proba[n_bags:]),
        (model.predict_interval(test, "instance"), np.concatenate(data.instance_proba[n_bags:])),
    ]
    return [interval_scores(*pair).mean(axis=1) for pair in pairs], warned


def noise(context: Context) -> str:
    rows = []
    for n_bags in (30,) if context.quick else (100, 300, 1000):
        for inference in ("auto", "laplace"):
            calls = [(inference, n_bags, seed) for seed in range(1 if context.quick else 5)]
            results = context.map(on_noise, calls, label=f"{inference}, {n_bags} random labels")
            selected, loss, warned = np.mean(results, axis=0)
            rows.append([n_bags, inference, f"{selected:.1f}", loss, f"{warned:.0%}"])
            if inference == "auto":
                met = selected <= 0.5 and (loss <= 0.72 or n_bags < 300)
                target(f"{n_bags} random labels: 0.5 features, and log loss 0.72", met)
    return markdown_table(["bags", "inference", "features selected", "log loss", "warned"], rows)


def on_noise(inference: str, n_bags: int, seed: int) -> tuple[int, float, bool]:
    bags = np.random.default_rng(seed).normal(size=(n_bags + 500, 10, 50))
    y = np.arange(len(bags)) % 2
    model, warned = fitted(bags[:n_bags], y[:n_bags], inference, seed)
    return model.support_.sum(), log_loss(y[n_bags:], model.predict_proba(bags[n_bags:])), warned


def fitted(bags: Any, y: np.ndarray, inference: str, seed: int) -> tuple[MIRVM, bool]:
    """The model, and whether its fit warned."""
    short: dict[str, Any] = ONE_CHAIN if inference == "nuts" else {}
    with warnings.catch_warnings(record=True, action="always") as said:
        model = MIRVM(inference=inference, progress=False, random_state=seed, **short).fit(bags, y)
    return model, any(issubclass(warning.category, UserWarning) for warning in said)
