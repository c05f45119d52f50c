"""MIRVM for several related tasks at once."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesmil.bags import Bags
from bayesmil.data.access import first_rows
from bayesmil.data.coding import SEVERAL
from bayesmil.data.scaling import in_other_units
from bayesmil.data.tasks import Tasks
from bayesmil.data.training import Training
from bayesmil.estimators.choices import part
from bayesmil.estimators.mirvm import MIRVM
from bayesmil.estimators.offers import Offers
from bayesmil.estimators.recipes.machine import Machine
from bayesmil.inference.fit import Result
from bayesmil.models.model import Model
from bayesmil.models.priors.shrinkage import Shrinkage, ratio
from bayesmil.runtime import warn
from bayesmil.settings import check_choice


class ByTask(Machine):
    def check(self) -> None:
        super().check()
        check_choice("share_mean", self.settings.share_mean, (False, True))

    def offers(self) -> Offers:
        return super().offers()._replace(tasks=True)

    def tasks(self, bags: Bags) -> Tasks:
        if not (tasks := Tasks.of(bags, self.settings.share_mean)).alike:
            return tasks
        members = sorted(tasks.members(bags), key=len, reverse=True)
        first, *others = (first_rows(bags[own], 32, 8) for own in members)
        gain = ratio(1.0, first.std(axis=0))
        if any(
            in_other_units(rows.std(axis=0) * gain, (rows.mean(axis=0) - first.mean(axis=0)) * gain)
            for rows, own in zip(others, members[1:], strict=True)
            if len(own) >= SEVERAL
        ):
            warn(
                "The tasks' features seem to be in different units, so each task is standardised "
                "by itself and the weights are not correlated, as with share_mean=False."
            )
            return Tasks.of(bags)
        return tasks

    def is_taught(self, data: Training) -> bool:
        return (
            len(data.tasks) > 1
            and self.settings.borrow == "learn"
            and self.settings.precision is None
            and not part("prior", self.settings.prior).prunes
        )

    def results(self, model: Model[Shrinkage], data: Training, fit: Result) -> dict[str, Any]:
        none = np.zeros((1, 1, len(data.tasks)))
        whole = none + (len(data.tasks) > 1 and self.settings.precision is None)
        correlation = fit.hyperparameters.get("correlation", ((), none))[1]
        return super().results(model, data, fit) | {
            "tasks_": data.tasks.names,
            "pooling_": max(float(correlation.mean()), 0.0),
            "borrowing_": (whole if fit.borrowed is None else fit.borrowed).mean((0, 1), float),
        }


@dataclass(kw_only=True, eq=False, repr=False)
class MultiTaskMIRVM(MIRVM):
    """MIRVM with its own weights for each task, under a prior that all tasks learn together.

    On features that are standardised over all tasks::

        w_tk ~ Normal(0, 1 / precision_[k]),        corr(w_tk, w_sk) = rho_t rho_s

    Each task's loading ``rho_t`` is learned, from nearly -1 to 1, and ties the intercepts and the
    covariates' effects too. Raykar et al. (2008) have no correlations, so their tasks share which
    features matter but not how. Unlike there, the tasks' bag-size coefficients are drawn around a
    common value. So is each one's focus, which under Laplace is the same for all.

    Each bag's task comes from ``Bags(tasks=...)`` or `Bags.from_tasks`, in fitting and prediction.
    Bags without tasks form one task, named "all". A task may have a single class. A task that
    was not in training is predicted from what the others have in common, with a warning.

    Parameters
    ----------
    share_mean : bool, default True
        Learn the correlations. False leaves them out, and standardises each task by itself.
    borrow : {"learn", "all"}, default "learn"
        Unlike the paper, "learn" averages each task's part of the joint fit with a fit of that task
        alone, by their evidence. With "all", or ``prior="ard"``, the joint fit stands, which is the
        model of `build_model`.

    All other parameters are those of `MIRVM`.

    Attributes
    ----------
    tasks_ : ndarray of shape (n_tasks,)
        The tasks' names, sorted.
    coef_, support_ : ndarray of shape (n_tasks, n_features)
    intercept_, bag_size_coef_, focus_ : ndarray of shape (n_tasks,)
    borrowing_ : ndarray of shape (n_tasks,)
        From 0 to 1: the mean multiple correlation of a task's weights with the others', which is 0
        in the draws of its fit alone. Without `share_mean`, the share of the other draws.
    precision_ : ndarray of shape (n_features,)
        Like `pooling_` and `log_evidence_`, that of the joint fit.
    pooling_ : float
        The mean correlation between two tasks, or 0 if that is negative or there is none.

    Examples
    --------
    >>> from bayesmil.datasets import make_bags
    >>> large = make_bags(300, random_state=0)
    >>> small = make_bags(40, coef=-large.coef, random_state=1)
    >>> X, y = Bags.from_tasks({"large": (large.bags, large.y), "small": (small.bags, small.y)})
    >>> MultiTaskMIRVM(random_state=0).fit(X, y).coef_.shape
    (2, 50)
    """

    share_mean: bool = True
    borrow: str = "learn"

    _recipe = ByTask

    def _anew(self) -> MIRVM:
        """For a single task, with the same settings as far as they have an effect there."""
        settings = self.get_params(deep=False)
        del settings["share_mean"]
        model, usual = MIRVM(**settings | {"borrow": "all"}), MIRVM().get_params()
        return model.set_params(**{k: usual[k] for k in model._idle_settings() if k in usual})
