"""Whether each task gains from being fitted beside the others."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils.parallel import Parallel, delayed

from bayesmil.bags import Bags
from bayesmil.bags.container import as_bags
from bayesmil.data.units import fold_units, with_units
from bayesmil.estimators.folds import Fold, make_folds
from bayesmil.estimators.multitask import MultiTaskMIRVM
from bayesmil.estimators.tables import interval_tails
from bayesmil.metrics.weighted import weighted_auc, weighted_log_loss
from bayesmil.runtime import generator, progress_bar

_RESAMPLES = 2000
_LEAST = 5  # With fewer bags of a class, resampling them says little about others.
_SCORES = [
    f"{score}_{part}"
    for score in ("auc", "log_loss")
    for part in ("alone", "together", "gain", "gain_lower", "gain_upper")
]


def compare_transfer(
    estimator: MultiTaskMIRVM,
    X: Any,
    y: ArrayLike,
    *,
    cv: int = 5,
    prob: float = 0.95,
    n_jobs: int | None = None,
    random_state: int | np.random.RandomState | None = 0,
) -> pd.DataFrame:
    """Cross-validate each task alone and together with the others, on the same held-out bags.

    "Alone" is a `MIRVM` with the estimator's settings, fitted on the task's training bags only.
    Held-out predictions are pooled over the folds. Intervals come from a paired Bayesian bootstrap
    of the task's bags, or groups. They leave out the variation from training, and are not
    corrected for the number of tasks.

    Parameters
    ----------
    estimator : MultiTaskMIRVM
        It is cloned, and need not be fitted.
    X : Bags
        With at least two tasks. A patient's bags, and copies of a bag, stay in one fold.
    y : array-like of shape (n_bags,)
    cv : int, default 5
        The number of folds.
    prob : float, default 0.95
        The probability within each equal-tailed interval.
    n_jobs : int, optional
        The number of folds to fit at once; -1 uses every core.
    random_state : int, RandomState or None, default 0
        Seeds the folds and the bootstrap.

    Returns
    -------
    DataFrame
        A row per task: `verdict`, `bags`, `positive`, then `auc_alone`, `auc_together`, `auc_gain`,
        `auc_gain_lower`, `auc_gain_upper` and the same five for `log_loss`. A positive gain always
        favours together. The verdict is "helps" if an interval lies above zero and neither below,
        "hurts" in the opposite case, and otherwise "unclear". It is "one class" or "too few bags"
        (under five bags or groups of a class) for a task that cannot be scored: its scores are NaN,
        but it still takes part in the joint fits.
    """
    if not isinstance(estimator, MultiTaskMIRVM):
        raise ValueError(
            f"compare_transfer needs a MultiTaskMIRVM; got {type(estimator).__name__}."
        )
    tails = interval_tails(prob)
    bags = as_bags(X)
    if bags.tasks is None or len(names := np.unique(bags.tasks)) < 2:
        raise ValueError("compare_transfer needs at least two tasks: see Bags.from_tasks.")
    bags = with_units(bags)
    labels = estimator._training_data(bags, y)[1]
    estimator = clone(estimator).set_params(positive=None)
    folds = make_folds(bags, labels, cv=cv, random_state=random_state)
    units = fold_units(bags)
    members = [bags.tasks == name for name in names]
    obstacles = [_obstacle(member, labels, units, folds) for member in members]
    scored = [member for member, obstacle in zip(members, obstacles, strict=True) if not obstacle]

    proba = np.full((2, len(bags)), np.nan)
    jobs = (delayed(_held_out)(estimator, bags, labels, scored, fold) for fold in folds)
    with progress_bar(estimator.progress, "Comparing", len(folds), "fold") as bar:
        for (_, test), part in zip(
            folds, Parallel(n_jobs, return_as="generator")(jobs), strict=True
        ):
            proba[:, test] = part[:, test]
            bar.update()

    rng, rows = generator(random_state), []
    for member, obstacle in zip(members, obstacles, strict=True):
        row = {"verdict": obstacle, "bags": member.sum(), "positive": labels[member].sum()}
        if not obstacle:
            row |= paired_scores(labels[member], proba[:, member], units[member], tails, rng)
        rows.append(row)
    return pd.DataFrame(
        rows, pd.Index(names, name="task"), ["verdict", "bags", "positive", *_SCORES]
    )


def _obstacle(member: np.ndarray, y: np.ndarray, units: np.ndarray, folds: list[Fold]) -> str:
    """Why a task cannot be scored; empty if it can."""
    fewest = min(len(np.unique(units[member & (y == label)])) for label in (0, 1))
    if fewest == 0:
        return "one class"
    trainable = all(len(np.unique(y[train][member[train]])) == 2 for train, _ in folds)
    return "" if trainable and fewest >= _LEAST else "too few bags"


def _held_out(
    estimator: MultiTaskMIRVM, bags: Bags, y: np.ndarray, members: list[np.ndarray], fold: Fold
) -> np.ndarray:
    """Probabilities alone and together, shape (2, n_bags), at the members' test bags."""
    train, test = fold
    proba = np.full((2, len(bags)), np.nan)
    together = clone(estimator).fit(bags[train], y[train])
    for member in members:
        own, held = train[member[train]], test[member[test]]
        if len(held):
            alone = clone(estimator)._single_task().fit(bags[own], y[own])
            proba[:, held] = [model.predict_proba(bags[held])[:, 1] for model in (alone, together)]
    return proba


def paired_scores(
    y: np.ndarray,
    proba: np.ndarray,
    units: np.ndarray,
    tails: tuple[float, float],
    rng: np.random.Generator,
) -> dict[str, Any]:
    """The scores of two rows of `proba`, the second's gains, and a verdict on those."""
    unit = np.unique(units, return_inverse=True)[1]
    weights = rng.exponential(size=(1 + _RESAMPLES, unit.max() + 1))[:, unit]
    weights[0] = 1  # The sample as it is.
    values, above, below = [], False, False
    for score, sign in ((weighted_auc, 1), (weighted_log_loss, -1)):
        alone, together = (score(y, p, weights) for p in proba)
        gain = sign * (together - alone)
        lower, upper = np.quantile(gain[1:], tails)
        values += [alone[0], together[0], gain[0], lower, upper]
        above, below = above or lower > 0, below or upper < 0
    verdict = "unclear" if above == below else "helps" if above else "hurts"
    return {"verdict": verdict, **dict(zip(_SCORES, values, strict=True))}
