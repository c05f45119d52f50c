"""Several classes, or several labels, around any of the classifiers."""

from collections.abc import Callable
from copy import copy
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.base import ClassifierMixin, clone
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from bayesmil.bags import Bags
from bayesmil.data.segments import Segments
from bayesmil.data.tasks import Tasks
from bayesmil.data.training import Training
from bayesmil.data.units import fold_units
from bayesmil.estimators import graph
from bayesmil.estimators.base import BagEstimator, fit_member, predict_proba
from bayesmil.estimators.held_out import left_out_proba
from bayesmil.estimators.mirvm import MIRVM
from bayesmil.estimators.multitask import MultiTaskMIRVM
from bayesmil.estimators.offers import Offers
from bayesmil.estimators.recipes.recipe import Problem
from bayesmil.estimators.transfer import transfer
from bayesmil.inference.blockwise import blockwise
from bayesmil.inference.checks.verdict import Diagnosis, merged
from bayesmil.inference.idata import tree_of_classes
from bayesmil.inference.posteriors.classes import Joined, learn_link
from bayesmil.inference.posteriors.draws import Posterior
from bayesmil.models.graph import build_graph
from bayesmil.models.maths import LEAST_PROBA
from bayesmil.outcomes.kinds.binary import Binary
from bayesmil.outcomes.kinds.classes import Classes
from bayesmil.outcomes.kinds.labels import Labels
from bayesmil.outcomes.reading import has_columns
from bayesmil.runtime import generator, progress_bar

if TYPE_CHECKING:
    import pymc as pm

_SHARED = "all classes"


def _inner_has(name: str) -> Callable[[Any], bool]:
    return lambda self: self.estimator is None or hasattr(self.estimator, name)


class _Probabilities:
    """scikit-learn's scorers take two columns from a method named `predict_proba` for two classes,
    and keep only the second. So for columns of labels, it is a method with another name."""

    def __get__(self, model: Any, owner: type) -> Any:
        is_labels = model is not None and model._kind is Labels
        return model._label_proba if is_labels else predict_proba.__get__(model, owner)


@dataclass(eq=False, repr=False)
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

    estimator: Any = None
    background: Any = None
    _: KW_ONLY
    progress: bool = True
    random_state: int | np.random.RandomState | None = None

    predict_proba = _Probabilities()

    def _label_proba(self, X: Any) -> np.ndarray:
        """Probabilities averaged over the posterior, a column for each of `classes_`."""
        return predict_proba(self, X)

    def predict_instance_proba(self, X: Any) -> list[np.ndarray]:
        """For each bag, an array of shape (instances, n_classes).

        An instance may cause no class. That is the background's column, or else what its row lacks.
        """
        bags = self._new_data(X)
        proba = self._blockwise(
            bags, lambda b: self._posterior.draws(b, "instance").mean(0), "instance"
        )
        return Segments(bags.sizes).split(proba.T)

    @available_if(_inner_has("feature_relevance"))
    def feature_relevance(self, *, prob: float = 0.9) -> pd.DataFrame:
        """The estimator's table, for each class but the background."""
        return self._by_class(lambda member: member.feature_relevance(prob=prob))

    def covariate_effects(self, *, prob: float = 0.9) -> pd.DataFrame:
        """The estimator's table, for each class but the background."""
        table = self._by_class(lambda member: member.covariate_effects(prob=prob))
        # As tasks, the classes each counted every bag.
        return table.assign(bags=table["bags"] // (len(self._outcome.mapped) // len(self.members_)))

    transfer = available_if(_inner_has("prototypes"))(transfer)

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

        fits = self._plan(self._problem(X, y))
        if _SHARED in fits:
            member, *data = fits[_SHARED]
            return member.build_model(*data)
        with pm.Model() as joined:
            for name, (member, bags, own) in fits.items():
                model, training = graph.for_graph(member, bags, own)
                build_graph(model, training, prefix=name.replace("/", " ").strip(":"))
        return joined

    @property
    def _inner(self) -> Any:
        return MIRVM() if self.estimator is None else self.estimator

    @property
    def _is_shared(self) -> bool:
        return [*self.members_] == [_SHARED]

    @property
    def _kind(self) -> Any:
        return Labels if hasattr(self, "idata_") and self._link is None else Classes

    def _learned(self, y: Any, bags: Bags) -> tuple[Any, np.ndarray]:
        if self._source is not None:
            return super()._learned(y, bags)
        return (Labels if has_columns(y) else Classes).of(self, fitted=False).learn(y, bags)

    @cached_property
    def _posterior(self) -> Any:
        """A view of the members', which a file holds once."""
        return Joined(_posteriors(self.members_, self._outcome.mapped), self._link)

    def _by_class(self, table_of: Callable[[Any], pd.DataFrame]) -> pd.DataFrame:
        check_is_fitted(self)
        tables = {name: table_of(member) for name, member in self.members_.items()}
        parts = [
            tables[_SHARED].xs(name) if self._is_shared else tables[name]
            for name in map(str, self._outcome.mapped)
        ]
        return pd.concat(parts, keys=self._outcome.mapped, names=["class"])

    def _check_settings(self) -> None:
        if getattr(self._inner, "_kind", None) is not Binary:
            raise ValueError(
                f"estimator must be a bayesmil classifier, such as MIRVM(); got {self.estimator!r}."
            )
        if self._inner.positive is not None:
            raise ValueError("The estimator's positive has no effect here: leave it out.")
        self._inner._check_settings()

    def _idle_settings(self) -> dict[str, str]:
        return {}

    def _prepare(self, bags: Bags) -> bool:
        self._inner._prepare(bags)
        return False

    def _offers(self) -> Offers:
        return self._inner._offers()

    def _plan(self, problem: Problem) -> dict[str, tuple[Any, Bags, np.ndarray]]:
        """Each member, unfitted, with its bags and their labels."""
        (bags, y, outcome, _), inner = problem, clone(self._inner)
        seed = inner.random_state if self.random_state is None else self.random_state
        inner.set_params(progress=self.progress and inner.progress, random_state=seed, positive=1)
        each = zip(outcome.classes.tolist(), y.T, strict=True)
        caused = {str(name): own for name, own in each if name in outcome.mapped}
        if self._source is not None or type(inner) is not MIRVM:
            return {name: (self._member(inner, name), bags, own) for name, own in caused.items()}
        tasks = Bags.from_tasks({name: (bags, own) for name, own in caused.items()})
        tasks[0]._units = np.tile(fold_units(bags), len(caused))
        if bags._weights is not None:
            tasks[0]._weights = np.tile(bags._weights, len(caused))
        settings = inner.get_params() | {"borrow": "all", "share_mean": False}
        return {_SHARED: (clone(MultiTaskMIRVM(**settings)), *tasks)}

    def _member(self, inner: Any, name: str) -> Any:
        """After a `transfer`, it starts from the source's posterior for that class."""
        member, source = clone(inner), self._source
        if source is not None:
            member._source = copy(source.members_[_SHARED if source._is_shared else name])
            position = [*map(str, source._outcome.mapped)].index(name)
            member._source._posterior = source._posterior.members[position]
        return member

    def _fit(self, problem: Problem, rng: np.random.Generator, **how: Any) -> dict[str, Any]:
        (bags, y, outcome, _), members, plan = problem, {}, self._plan(problem)
        rng = generator(self._inner.random_state) if self.random_state is None else rng
        with progress_bar(self.progress and len(plan) > 1, "Fitting", len(plan), "class") as bar:
            for name, (member, part, own) in plan.items():
                member._sharpens = outcome.has_columns
                members[name] = fit_member(member, Problem(part, own, Binary()))
                bar.update()
        codes = None if outcome.has_columns else y.argmax(axis=1)
        data = Training(bags, y if codes is None else codes, Tasks(), [])
        kept, posterior = data.kept, Joined(_posteriors(members, outcome.mapped), None)
        if self._source is not None:  # A few bags would say less of the link than the source's did.
            posterior = replace(posterior, link=self._source._link)
        elif codes is not None:
            proba = blockwise(bags[kept], posterior, partial(outcome.proba, posterior), "bag")
            parts = [left_out_proba(*fit) for fit in plan.values()]
            left_out = np.reshape(parts, (len(proba), len(bags)))[:, kept]
            # Of very many bags a fit knows a sample. There, one that is alone matters little.
            usable = data.alone | ~np.isnan(left_out).any(axis=0)
            proba = np.where(np.isnan(left_out), proba, left_out).clip(LEAST_PROBA, 1 - LEAST_PROBA)
            names = outcome.classes.tolist()
            background = None if self.background is None else names.index(self.background)
            link = learn_link(logit(proba), codes[kept], data.weights[kept] * usable, background)
            posterior = replace(posterior, link=link)
        draws = blockwise(bags[kept], posterior, partial(posterior.draws, level="bag"), "bag")
        idata = tree_of_classes(
            draws.mT.reshape(*posterior.shape, len(kept), -1),
            data,
            outcome.classes,
            members[_SHARED].idata_ if _SHARED in members else None,
            rng,
        )
        return {
            "_posterior": posterior,
            "_link": posterior.link,
            "members_": members,
            "idata_": idata,
        }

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
