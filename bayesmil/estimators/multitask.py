"""MIRVM for several related tasks at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from bayesmil.bags import Bags
from bayesmil.data.tasks import Tasks
from bayesmil.data.training import Training
from bayesmil.estimators.base import Extra
from bayesmil.estimators.choices import choices, part
from bayesmil.estimators.mirvm import MIRVM
from bayesmil.estimators.offers import Offers
from bayesmil.estimators.recipes.machine import Machine
from bayesmil.estimators.recognition import inherited
from bayesmil.inference.fit import Result
from bayesmil.models.model import Model
from bayesmil.models.predictors.rbf import RBF, Basis
from bayesmil.models.priors.shrinkage import Shrinkage
from bayesmil.settings import check_choice


class ByTask(Machine):
    def check(self) -> None:
        super().check()
        check_choice("share_mean", self.settings.share_mean, (False, True))
        if self.settings.share_mean and self.settings.precision is not None:
            raise ValueError("share_mean learns the prior, so it cannot go with a fixed precision.")

    def offers(self) -> Offers:
        return super().offers()._replace(tasks=True)

    def tasks(self, bags: Bags) -> Tasks:
        return Tasks.of(bags)

    def is_taught(self, data: Training) -> bool:
        return (
            len(data.tasks) > 1
            and self.settings.precision is None
            and not part("prior", self.settings.prior).prunes
        )

    def results(self, model: Model[Shrinkage], data: Training, fit: Result) -> dict[str, Any]:
        """With the prior that these tasks imply for the weights of a new one."""
        results, prior = super().results(model, data, fit), model.prior
        variance, seen = 1 / results["precision_"], prior.varies.any(axis=0)
        # Nothing was learned about a feature that never varied, so it gets a typical variance.
        variance[~seen] = np.median(variance[seen]) if seen.any() else 1
        mean, pooling = model.layout.split(prior.mean)["w"].mean(axis=0), 0.0
        if fit.shared is not None:
            mean, pooling = fit.shared[0] * seen, float(fit.hyperparameters["pooling"][1].mean())
            variance += fit.shared[1] * seen
        with np.errstate(divide="ignore"):
            learned: dict[str, Any] = {"precision": 1 / variance, "prior_mean": mean}
        if "c" in prior.needed:
            learned["bag_size"] = float(results["bag_size_coef_"].mean())
        return results | {
            "tasks_": data.tasks.names,
            "pooling_": pooling,
            "borrowing_": np.ones(len(data.tasks)) if fit.borrowing is None else fit.borrowing,
            "_learned_prior": learned,
        }


@dataclass(kw_only=True, eq=False, repr=False)
class MultiTaskMIRVM(MIRVM):
    """MIRVM with its own weights for each task, and precisions learned from all tasks together.

    On features standardised within each task::

        w_tk ~ Normal(m_k, 1 / precision_[k])

    In Raykar et al. (2008) ``m = 0``, so tasks share which features matter but not how.
    Unlike there, the tasks' bag-size coefficients are drawn around a common value. So is each
    one's focus, which under Laplace is the same for all.
    Each bag's task comes from ``Bags(tasks=...)`` or `Bags.from_tasks`, in fitting and prediction.
    Bags without tasks form one task, named "all". A task may have a single class.

    Parameters
    ----------
    share_mean : bool, default False
        Also learn common weights, ``m_k ~ Normal(0, ratio / precision_[k])``, and
        the ratio. This suits tasks that are the same problem at different sites.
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
        The probability that the shared prior suits each task, and so its share of the draws.
    precision_ : ndarray of shape (n_features,)
        Like `pooling_` and `log_evidence_`, that of the joint fit.
    pooling_ : float
        The share of a weight's prior variance that is common to the tasks: 0 for unrelated weights
        (always, without `share_mean`) and near 1 for identical ones.

    Examples
    --------
    >>> from bayesmil.datasets import make_bags
    >>> large = make_bags(300, random_state=0)
    >>> small = make_bags(40, coef=-large.coef, random_state=1)
    >>> X, y = Bags.from_tasks({"large": (large.bags, large.y), "small": (small.bags, small.y)})
    >>> MultiTaskMIRVM(random_state=0).fit(X, y).coef_.shape
    (2, 50)
    """

    share_mean: bool = False
    borrow: str = "learn"

    _recipe = ByTask

    def transfer(self, X: Any, y: ArrayLike) -> MIRVM:
        """Fit a new task under the prior that these tasks taught. Their data are not needed.

        Returns
        -------
        MIRVM
            Fitted to `X` and `y`, with `precision`, `prior_mean` and `bag_size` set to the learned
            prior, so a clone of it can be cross-validated. With a kernel it has `landmarks` at
            the same places. Its `borrowing_` says how far it took that prior up. This model is not
            changed.
        """
        return self._transfer(X, y)

    def _transfer(
        self, X: Any, y: ArrayLike, extras: Sequence[Extra] = (), names: Any = None
    ) -> MIRVM:
        check_is_fitted(self)
        bags, taught = self._aligned(X), {"borrow": self.borrow, **self._learned_prior}
        if isinstance(predictor := self._posterior.function.predictor, RBF):
            taught["landmarks"] = (basis := predictor.basis).landmarks_for(bags)
            spread = Basis.on(basis.scaling, basis.landmarks, basis.emphasis).length
            taught["length_scale"] = basis.length / spread
        if self.positive is None and self.positive_ in np.asarray(y).tolist():
            taught["positive"] = self.positive_
        model = self._single_task(prior=choices("prior")[0], **taught)
        return model._fit_to(bags, y, extras=[partial(inherited, self), *extras], names=names)

    def _single_task(self, **changes: Any) -> MIRVM:
        """An unfitted `MIRVM` with the same settings, as far as they have an effect there."""
        settings = self.get_params(deep=False)
        del settings["share_mean"]
        model, usual = MIRVM(**settings | {"borrow": "all"} | changes), MIRVM().get_params()
        return model.set_params(**{k: usual[k] for k in model._idle_settings() if k in usual})
