"""The expected log predictive density, by refitting."""

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bayesmil.bags.container import as_bags
from bayesmil.data.training import bag_labels
from bayesmil.diagnostics.folds import class_proba, in_bag_order, map_folds
from bayesmil.estimators.folds import make_folds
from bayesmil.estimators.validation import encode_labels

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
    estimator : classifier or pipeline with `predict_proba`
        ``progress=False`` on it also hides this function's progress bar.
    X : Bags, or any other form that the estimators take
        Each of ``Bags.groups`` stays in one fold; without groups, each id, or patient that the ids
        suggest, does. So do copies of a bag.
        Folds are stratified by label and ``Bags.tasks``.
    y : array-like of shape (n_bags,)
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

    if not hasattr(estimator, "predict_proba"):
        raise ValueError(f"kfold_elpd needs predict_proba, which {type(estimator).__name__} lacks.")
    bags = as_bags(X)
    _, encoded = encode_labels(y, bags)
    folds = make_folds(bags, encoded, cv=cv, random_state=random_state)
    every = np.arange(len(bags))
    progress = getattr(estimator, "progress", True)
    in_sample, *parts = map_folds(
        class_proba, estimator, X, y, [(every, every), *folds], n_jobs=n_jobs, progress=progress
    )

    def log_density(proba: np.ndarray) -> xr.DataArray:
        values = np.log(np.maximum(proba[every, encoded], np.finfo(float).eps), dtype=float)
        return xr.DataArray(values, {"bag": bag_labels(bags)}, "bag")

    elpd_i = log_density(in_bag_order(parts, folds))
    p_i = log_density(in_sample) - elpd_i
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
