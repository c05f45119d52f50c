"""The method `transfer` of the estimators with a weight for each column."""

from copy import copy
from typing import Any

from sklearn.utils.validation import check_is_fitted


def transfer(self: Any, X: Any, y: Any) -> Any:
    """Fit a new site's bags, starting from what this model has learned. Its data are not needed.

    The new parameters have the prior ``Normal(rho m, rho^2 S + (1 - rho^2) P)``, about their usual
    mean. ``m`` and ``S`` are this posterior's mean and covariance, ``P`` has the weights' mean
    squares, and the correlation ``rho`` is learned, from nearly -1 to 1. That fit is averaged with
    a fit to the new bags alone, by their evidence.

    Parameters
    ----------
    X : bags
        With this model's features and covariates. A handful will do.
    y : labels
        Of this model's kind. They may all be of one class.

    Returns
    -------
    estimator
        A new fitted one, with the same settings; a `MIRVM` if this has tasks or is sparse. It can
        be saved and transferred again, and a clone of it starts from this model too. Its
        `borrowing_` says how much it took over. This model is not changed.
    """
    return successor(self).fit(X, y)


def successor(source: Any) -> Any:
    """An unfitted estimator whose fits start from the fitted `source`."""
    check_is_fitted(source)
    model, taught = source._anew(), copy(source)  # A later fit of the source must not change it.
    if "full" in getattr(source, "members_", {}):
        taught._posterior = source.members_["full"]._posterior
    model._source, taught._source = taught, None
    return model
