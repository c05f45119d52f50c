"""Several classes, or several labels, around any of the classifiers."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import logit
from sklearn.base import ClassifierMixin, clone
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from bayesmil.bags import Bags
from bayesmil.data.segments import Segments
from bayesmil.data.training import Tasks, bag_labels, kept_bags
from bayesmil.data.units import are_alone, fold_units
from bayesmil.estimators.base import BagEstimator, fit_quietly, left_out_proba
from bayesmil.estimators.class_labels import ClassLabels, class_labels
from bayesmil.estimators.classifier import BagClassifier, mutual_information
from bayesmil.estimators.mirvm import MIRVM
from bayesmil.estimators.multitask import MultiTaskMIRVM
from bayesmil.estimators.offers import Offers
from bayesmil.estimators.tables import (
    check_room,
    draws_array,
    interval_tails,
    summary_of,
    unit_table,
)
from bayesmil.estimators.validation import check_choice
from bayesmil.inference.blockwise import blockwise
from bayesmil.inference.checks.verdict import Diagnosis, merged
from bayesmil.inference.idata import tree_of_classes
from bayesmil.inference.posteriors.classes import Classes, Link, learn_link
from bayesmil.inference.posteriors.draws import Level, Posterior
from bayesmil.models.graph import build_graph
from bayesmil.runtime import generator, progress_bar

if TYPE_CHECKING:
    import pymc as pm

_SHARED = "all classes"
_LEAST = 1e-9


def _inner_has(name: str) -> Callable[[Any], bool]:
    return lambda self: self.estimator is None or hasattr(self.estimator, name)


class MultiClassMIL(ClassifierMixin, BagEstimator):
    """Each class against the rest, joined into probabilities that sum to one in every draw.

    With ``l_ik`` the logit that bag i holds an instance of class k::

        P(bag i is of class k) = softmax_k(sum_m A_km l_im + offset_k),    0 for the background

    ``A``, which is near the identity, and the offsets are learned from training bags as if they had
    been left out.

    If `y` has a 0/1 column for each label, a bag may have any number of them, and each
    probability is ``sigmoid(l_ik)``.

    Parameters
    ----------
    estimator : a bayesmil classifier, optional
        By default `MIRVM`, under which the classes share their precisions, as the tasks of
        `MultiTaskMIRVM` do. Any other is fitted once for each class.
    background : label, optional
        The class that no instance causes, such as "normal".
    progress : bool, default True
    random_state : int, RandomState or None
        If given, it replaces the estimator's.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        Sorted; or the names of the columns of `y`.
    members_ : dict
        The fitted estimators, by class as text; or one `MultiTaskMIRVM`, under "all classes".
    n_features_in_, feature_names_in_, idata_
        As in `MIRVM`. The posterior holds `bag_proba`, and with `MIRVM` its parameters, by class.
    """

    classes_: np.ndarray
    members_: dict[str, Any]
    _link: Link | None = None

    def __init__(
        self,
        estimator: Any = None,
        background: Any = None,
        *,
        progress: bool = True,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.estimator = estimator
        self.background = background
        self.progress = progress
        self.random_state = random_state

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each bag; or for labels, a 0/1 column for each."""
        proba = self.predict_proba(X)
        return self.classes_[proba.argmax(axis=1)] if self._link else (proba > 0.5).astype(int)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities averaged over the posterior, a column for each of `classes_`."""
        return self._summary(self._new_data(X), "bag", lambda draws: draws.mean(axis=0)).T

    def predict_instance_proba(self, X: Any) -> list[np.ndarray]:
        """For each bag, an array of shape (instances, n_classes).

        An instance may cause no class. That is the background's column, or else what its row lacks.
        """
        bags = self._new_data(X)
        proba = self._summary(bags, "instance", lambda draws: draws.mean(axis=0))
        return Segments(bags.sizes).split(proba.T)

    def predict_posterior(self, X: Any, level: Level = "bag") -> xr.DataArray:
        """Draws of the probabilities, with the dims (chain, draw, bag or instance, class)."""
        check_choice("level", level, ("bag", "instance"))
        bags, (chains, draws) = self._new_data(X), self._posterior.shape
        check_room(bags, level, chains * draws * len(self.classes_))
        values = self._summary(bags, level, np.asarray).swapaxes(0, 1)
        parts = [draws_array(bags, level, own, chains, "probability") for own in values]
        joined = xr.concat(parts, "class", coords="minimal", compat="override")
        return joined.assign_coords({"class": self.classes_}).transpose(..., "class")

    def predict_interval(self, X: Any, level: Level = "bag", *, prob: float = 0.9) -> pd.DataFrame:
        """As `MIRVM.predict_interval`, with a row for each `class` of each bag or instance."""
        check_choice("level", level, ("bag", "instance"))
        tails, bags = interval_tails(prob), self._new_data(X)
        summary = self._summary(bags, level, lambda draws: summary_of(draws, tails))
        mean, lower, upper = summary.mT.reshape(3, -1)
        table = unit_table(bags, level).merge(pd.DataFrame({"class": self.classes_}), how="cross")
        return table.assign(mean=mean, lower=lower, upper=upper)

    @available_if(_inner_has("feature_relevance"))
    def feature_relevance(self, *, prob: float = 0.9) -> pd.DataFrame:
        """The estimator's table, for each class but the background."""
        return self._by_class(lambda member: member.feature_relevance(prob=prob))

    def covariate_effects(self, *, prob: float = 0.9) -> pd.DataFrame:
        """The estimator's table, for each class but the background."""
        table = self._by_class(lambda member: member.covariate_effects(prob=prob))
        # As tasks, the classes each counted every bag.
        return table.assign(bags=table["bags"] // (len(self._caused) // len(self.members_)))

    def diagnose(self) -> Diagnosis:
        """One verdict on the fits of all classes, each against the rest. Print it."""
        check_is_fitted(self)
        checks = []
        for name, member in self.members_.items():
            for check in member.diagnose().checks:
                text = check.message.replace("Task ", "Class ").replace(" tasks ", " classes ")
                text = text if self._is_shared else f"Class {name!r}: {check.message}"
                checks.append(check._replace(message=text))
        return Diagnosis(merged(checks))

    @available_if(_inner_has("build_model"))
    def build_model(self, X: Any, y: Any) -> "pm.Model":
        """Each class against the rest in PyMC: as tasks, or else as ``"class::name"`` variables."""
        import pymc as pm

        bags, labels, _ = self._training_data(X, y)
        fits = self._plan(bags, labels)
        if type(self._inner) is MIRVM:
            member, *data = fits[_SHARED]
            return member.build_model(*data)
        with pm.Model() as graph:
            for name, (member, *data) in fits.items():
                model, training = member._with_graph(*data)
                build_graph(model, training, prefix=name.replace("/", " ").strip(":"))
        return graph

    @property
    def _inner(self) -> Any:
        return MIRVM() if self.estimator is None else self.estimator

    @property
    def _is_shared(self) -> bool:
        return [*self.members_] == [_SHARED]

    @property
    def _caused(self) -> list[Any]:
        """The classes but the background."""
        background = self._link.background if self._link else None
        return [name for k, name in enumerate(self.classes_.tolist()) if k != background]

    @property
    def _posterior(self) -> Any:  # type: ignore[override]
        return Classes(_posteriors(self.members_, self._caused), self._link)

    def _summary(
        self, bags: Bags, level: Level, of_draws: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        return _summary(self._posterior, bags, level, of_draws, self.progress)

    def _by_class(self, table_of: Callable[[Any], pd.DataFrame]) -> pd.DataFrame:
        check_is_fitted(self)
        tables = {name: table_of(member) for name, member in self.members_.items()}
        parts = [
            tables[_SHARED].xs(name) if self._is_shared else tables[name]
            for name in map(str, self._caused)
        ]
        return pd.concat(parts, keys=self._caused, names=["class"])

    def _information(self, bags: Bags) -> np.ndarray:
        """For labels, the sum over them."""
        draws = self._posterior.draws(bags, "bag")
        if self._link:
            return mutual_information(draws)
        return mutual_information(np.stack([draws, 1 - draws], axis=1)).sum(axis=0)

    def _check_settings(self) -> None:
        if not isinstance(self._inner, BagClassifier):
            raise ValueError(
                f"estimator must be a bayesmil classifier, such as MIRVM(); got {self.estimator!r}."
            )
        self._inner._check_settings()

    def _check_size(self, bags: Bags) -> None:
        self._inner._check_size(bags)

    def _offers(self) -> Offers:
        labels = hasattr(self, "classes_") and self._link is None
        return self._inner._offers()._replace(outcome="labels" if labels else "classes")

    def _encode(self, y: Any, bags: Bags) -> tuple[ClassLabels, dict[str, Any]]:
        labels = class_labels(y, bags, self.background)
        return labels, {"classes_": labels.classes}

    def _plan(self, bags: Bags, y: ClassLabels) -> dict[str, tuple[Any, Bags, np.ndarray]]:
        """Each member, unfitted, with its bags and their labels."""
        inner = clone(self._inner)
        seed = inner.random_state if self.random_state is None else self.random_state
        inner.set_params(positive=None, progress=self.progress and inner.progress)
        inner.set_params(random_state=seed)
        if type(inner) is not MIRVM:
            return {name: (clone(inner), bags, own) for name, own in y.caused.items()}
        tasks = Bags.from_tasks({name: (bags, own) for name, own in y.caused.items()})
        tasks[0]._units = np.tile(fold_units(bags), len(y.caused))
        if bags._weights is not None:
            tasks[0]._weights = np.tile(bags._weights, len(y.caused))
        return {_SHARED: (clone(MultiTaskMIRVM(**inner.get_params() | {"borrow": "all"})), *tasks)}

    def _fit(self, bags: Bags, y: ClassLabels, rng: np.random.Generator) -> dict[str, Any]:
        members, plan = {}, self._plan(bags, y)
        rng = generator(self._inner.random_state) if self.random_state is None else rng
        with progress_bar(self.progress and len(plan) > 1, "Fitting", len(plan), "class") as bar:
            for name, fit in plan.items():
                members[name] = fit_quietly(*fit)
                bar.update()
        kept, names = kept_bags(len(bags)), [*y.caused]
        posterior = Classes(_posteriors(members, names), None)
        weights = np.ones(len(bags)) if bags._weights is None else bags._weights
        if y.codes is not None:
            proba = _summary(posterior, bags[kept], "bag", lambda draws: draws.mean(axis=0))
            parts = [left_out_proba(*fit) for fit in plan.values()]
            left_out = np.reshape(parts, (len(names), len(bags)))[:, kept]
            # Of very many bags a fit knows a sample. There, one that is alone matters little.
            usable = are_alone(fold_units(bags))[kept] | ~np.isnan(left_out).any(axis=0)
            logits = logit(np.where(np.isnan(left_out), proba, left_out).clip(_LEAST, 1 - _LEAST))
            link = learn_link(logits, y.codes[kept], weights[kept] * usable, y.background)
            posterior = replace(posterior, link=link)
        draws = _summary(posterior, bags[kept], "bag", np.asarray)
        idata = tree_of_classes(
            draws.mT.reshape(*posterior.shape, len(kept), -1),
            (y.columns if y.codes is None else y.codes)[kept],
            {"bag": bag_labels(bags)[kept], "class": y.classes},
            weights[kept],
            members[_SHARED].idata_ if _SHARED in members else None,
            rng,
            n_bags=len(bags),
        )
        found = {"_posterior": posterior, "_link": posterior.link}
        return found | {"members_": members, "idata_": idata}

    def _remember(self, fitted: dict[str, Any], bags: Bags, y: Any) -> None:
        del fitted["_posterior"]  # It is a view of the members'.

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _posteriors(members: dict[str, Any], classes: list[Any]) -> list[Posterior]:
    """Classes that are tasks have the same bags, so the first one's scaling serves for each."""
    if [*members] != [_SHARED]:
        return [members[str(name)]._posterior for name in classes]
    joint, tasks = members[_SHARED]._posterior, members[_SHARED].tasks_.tolist()
    positions = (tasks.index(str(name)) for name in classes)
    return [replace(joint, tasks=Tasks(), theta=joint.theta[:, :, k : k + 1]) for k in positions]


def _summary(
    posterior: Classes,
    bags: Bags,
    level: Level,
    of_draws: Callable[[np.ndarray], np.ndarray],
    progress: bool = False,
) -> np.ndarray:
    def predict(block: Bags) -> np.ndarray:
        return of_draws(posterior.draws(block, level))

    return blockwise(bags, posterior, predict, level, progress=progress)
