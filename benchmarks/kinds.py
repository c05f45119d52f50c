"""AutoMIL and its members on other kinds of bag: CT scans, sparse words and recordings of birds."""

from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold

from bayesmil import MIRVM, SCCMIL, AutoMIL, Bags
from benchmarks import calibration, data
from benchmarks.baselines import BASELINES
from benchmarks.harness import Context, markdown_table, target, timed_fit
from benchmarks.peers import FOREST, MEMBERS, MOST_SHORTFALL

type Scores = dict[str, tuple[np.ndarray, list[np.ndarray] | None]]

ON_WORDS = {'`MIRVM(kernel="rbf")`': MIRVM(kernel="rbf"), "`SCCMIL()`": SCCMIL()}


def run(context: Context) -> dict[str, str]:
    birds = data.load("birds")
    sets: dict[str, Any] = {n: calibration.load(context, n) for n in ("rsna", "hockey")}
    for name, y in zip(birds.tasks, birds.y.T, strict=True):
        short = next((n for n in calibration.SETS if name.endswith(n)), None)
        sets[name] = calibration.load(context, short) if short else (birds.bags, y, None)
    columns = {
        name: column(context, name, *sets[name]) for name in [*sets][: 1 if context.quick else None]
    }
    labels = dict.fromkeys(label for cells in columns.values() for label in cells)
    rows = [[label, *(cells.get(label, "") for cells in columns.values())] for label in labels]
    return {"kinds": markdown_table(["", *columns], rows)}


def column(context: Context, name: str, bags: Bags, y: np.ndarray, truth: Any) -> dict[str, str]:
    folds = list(StratifiedKFold(5, shuffle=True, random_state=0).split(y, y))
    folds = [(folds[0][1], folds[1][1])] if context.quick else folds
    others = ON_WORDS if name == "hockey" else {}
    parts = context.map(one_fold, [(bags, y, others, *fold) for fold in folds], label=name)
    tested, aucs, cells = np.concatenate([test for _, test in folds]), {}, {}
    for label, (_, instances) in parts[0].items():
        aucs[label] = roc_auc_score(y[tested], np.concatenate([part[label][0] for part in parts]))
        cells[label] = f"{aucs[label]:.3f}"
        if truth is not None and instances is not None:
            scores = np.concatenate([own for part in parts for own in part[label][1] or ()])
            known = ~np.isnan(labels := np.concatenate([truth[k] for k in tested]))
            cells[label] += f", {roc_auc_score(labels[known], scores[known]):.3f}"
    best = max(aucs[label] for label in MEMBERS.values())
    target(f"{name}: near its best member", aucs["AutoMIL"] >= best - MOST_SHORTFALL)
    for label in others:
        target(f"{name}: {label} reaches 0.8", aucs[label] >= 0.8)
    return cells


def one_fold(
    bags: Bags, y: np.ndarray, others: dict[str, Any], train: np.ndarray, test: np.ndarray
) -> Scores:
    def fitted(model: Any) -> Any:
        quiet = {"progress": False, "random_state": 0} if hasattr(model, "progress") else {}
        return timed_fit(model.set_params(**quiet), bags[train], y[train])[0]

    models = {"AutoMIL": (auto := fitted(AutoMIL()))}
    models |= {label: auto.members_[key] for key, label in MEMBERS.items()}
    models |= {label: fitted(m) for label, m in {FOREST: BASELINES[FOREST], **others}.items()}
    return {
        label: (
            model.predict_proba(bags[test])[:, 1],
            None if label in (FOREST, MEMBERS["set"]) else model.predict_instance_proba(bags[test]),
        )
        for label, model in models.items()
    }
