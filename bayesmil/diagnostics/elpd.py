"""The expected log predictive density, by refitting."""

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from sklearn.pipeline import Pipeline

from bayesmil.bags.container import as_bags
from bayesmil.data.training import bag_labels
from bayesmil.estimators.base import BagEstimator
from bayesmil.estimators.folds import make_folds, outcome_folds
from bayesmil.estimators.held_out import cross_predict
from bayesmil.outcomes.reading import encode_classes
from bayesmil.outcomes.scores import log_chance
from bayesmil.runtime import quietly

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData


def kfold_elpd(
    estimator: Any,
    X: Any,
    y: ArrayLike,
    *,
    cv: int = 10,
    n_jobs: int | None = None,
    random_state: int | np.random.RandomState | None = 0,
) -> "ELPDData":
    """K-fold expected log predictive density, for ``arviz.compare``. Higher is better.

    ``elpd = sum_i log p(y_i | the bags outside i's fold)``. Use it where PSIS-LOO is unreliable.
    The estimator is cloned and fitted ``cv + 1`` times: once on all bags, for the effective number
    of parameters `p`, which is the in-sample log density less `elpd`.

    Parameters
    ----------
    estimator : any of bayesmil, any classifier with `predict_proba`, or a pipeline of either
        ``progress=False`` on it also hides this function's progress bar.
    X : Bags, or any other form that the estimators take
        Each of ``Bags.groups`` stays in one fold; without groups, each id, or patient that the ids
        suggest, does. So do copies of a bag.
        Folds are stratified by label, or by its rank, and by ``Bags.tasks``.
    y : the labels, as the estimator takes them
    cv : int, default 10
        The number of folds.
    n_jobs : int, optional
        The number of folds to fit at once; -1 uses every core.
    random_state : int, RandomState or None, default 0
        Seeds the folds. Models that are to be compared need the same integer.

    Returns
    -------
    ELPDData
        With `elpd`, `se`, `p`, and `elpd_i` by bag id. A probability below 2.2e-16 counts as that,
        as in ``sklearn.metrics.log_loss``. `n_samples` is 0, as no draws are reweighted.
    """
    from arviz_stats.utils import ELPDDataLOOKFold

    bags, last = as_bags(X), estimator[-1] if isinstance(estimator, Pipeline) else estimator
    if isinstance(last, BagEstimator):
        with quietly():  # Each fit warns.
            outcome = last._learned(y, bags)[0]
            folds = outcome_folds(outcome, bags, outcome.observed(y, bags), cv, random_state)
        y = outcome.for_folds(y)
    elif hasattr(estimator, "predict_proba"):
        folds = make_folds(bags, encode_classes(y, bags)[1], cv=cv, random_state=random_state)
    else:
        raise ValueError(f"kfold_elpd needs predict_proba, which {type(estimator).__name__} lacks.")
    every = np.arange(len(bags))
    how: dict[str, Any] = {"n_jobs": n_jobs, "progress": getattr(last, "progress", True)}
    held, in_sample = (
        cross_predict(estimator, _log_density, X, y, each, **how)["log_density"]
        for each in (folds, [(every, every)])
    )
    elpd_i, p_i = (
        xr.DataArray(v, {"bag": bag_labels(bags)}, "bag") for v in (held, in_sample - held)
    )
    return ELPDDataLOOKFold(
        elpd=float(elpd_i.values.sum()),
        se=float(np.sqrt(len(bags) * elpd_i.values.var())),
        p=float(p_i.values.sum()),
        n_samples=0,
        n_data_points=len(bags),
        scale="log",
        warning=False,
        good_k=None,  # type: ignore[arg-type]  # As in ArviZ's own loo_kfold.
        elpd_i=elpd_i.rename("elpd_i"),
        n_folds=len(folds),
        p_kfold_i=p_i.rename("p_kfold_i"),
    )


def _log_density(model: Any, X: Any, y: Any) -> dict[str, np.ndarray]:
    if isinstance(model, Pipeline):
        X, model = model[:-1].transform(X) if len(model) > 1 else X, model[-1]
    if isinstance(model, BagEstimator):
        return {"log_density": model._log_density(X, y)}
    is_label = np.ravel(y)[:, None] == model.classes_
    return {"log_density": log_chance((model.predict_proba(X) * is_label).sum(axis=1))}
