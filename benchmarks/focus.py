"""The learned focus against both of its ends, on every real set."""

from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold

from bayesmil import MIRVM
from benchmarks import calibration, data
from benchmarks.baselines.pooled import PooledLogistic
from benchmarks.harness import Context, markdown_table, target, timed_fit

ANNOTATED = "rsna", "brown_creeper", "flycatcher", "hockey"
SHORT: dict[str, Any] = {"tune": 150, "draws": 150, "sample_kwargs": {"max_length": 1}}
"""The default sampler, in a run that is long enough for predictions."""


def run(context: Context) -> dict[str, str]:
    names = ["musk1"] if context.quick else [*data.SEVEN_SETS, "tcr_thyroid", *ANNOTATED]
    rows = []
    for name in names:
        if name in ANNOTATED:
            bags, y, truth = calibration.load(context, name)
            folds = list(StratifiedKFold(5, shuffle=True, random_state=0).split(y, y))
        else:
            dataset = data.load(name)
            bags, y, truth, folds = dataset.bags, dataset.y, None, dataset.folds()
        folds = folds[:1] if context.quick else folds
        calls = [(bags[train], y[train], bags[test]) for train, test in folds]
        focus, proba, instances = zip(*context.map(one_fold, calls, label=name), strict=True)
        tested = np.concatenate([test for _, test in folds])
        learned, *ends = (roc_auc_score(y[tested], each) for each in np.hstack(proba))
        target(f"{name}: within 0.02 of the better end", learned >= max(ends) - 0.02)
        rows.append([name, f"{np.mean(focus):.2f}", learned, *ends, "", ""])
        if truth is not None:
            known = ~np.isnan(labels := np.concatenate([truth[k] for k in tested]))
            rows[-1][-2:] = own, plain = [
                roc_auc_score(labels[known], each[known]) for each in np.hstack(instances)
            ]
            target(f"{name}: instances within 0.01 of noisy-OR", own >= plain - 0.01)
    header = ["`focus_`", "bag AUC", "with `focus=1`", "logistic regression on the means"]
    return {"focus": markdown_table(["set", *header, "instance AUC", "with `focus=1`"], rows)}


def one_fold(bags: Any, y: np.ndarray, new: Any) -> tuple[float, np.ndarray, np.ndarray]:
    both = [MIRVM(focus=focus, progress=False, random_state=0, **SHORT) for focus in ("learn", 1)]
    models = [timed_fit(model, bags, y)[0] for model in (*both, PooledLogistic())]
    proba = [model.predict_proba(new)[:, 1] for model in models]
    instances = [np.concatenate(model.predict_instance_proba(new)) for model in models[:2]]
    return models[0].focus_, np.array(proba), np.array(instances)
