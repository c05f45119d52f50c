"""MIRVM on the few features that reproduce it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin

from bayesmil.bags import Bags
from bayesmil.data.memory import require_memory
from bayesmil.data.units import fold_units
from bayesmil.estimators import two_classes, weights
from bayesmil.estimators.base import BagEstimator, fit_member, predict_proba
from bayesmil.estimators.folds import INNER_FOLDS, inner_folds
from bayesmil.estimators.held_out import cross_predict
from bayesmil.estimators.kinds import instance_summary
from bayesmil.estimators.mirvm import MIRVM
from bayesmil.estimators.multitask import MultiTaskMIRVM
from bayesmil.estimators.offers import Offers
from bayesmil.estimators.recipes.recipe import Assembly, Problem
from bayesmil.estimators.transfer import transfer
from bayesmil.inference.evidence import ROUGH
from bayesmil.inference.idata import sampler_statistics, tree_of
from bayesmil.inference.laplace import Laplace
from bayesmil.inference.left_out import as_density
from bayesmil.inference.modes import best_mode
from bayesmil.inference.posteriors.draws import Draws
from bayesmil.inference.selection.method import Projection
from bayesmil.inference.selection.search import forward
from bayesmil.inference.selection.validation import SUREST, Scores, search_and_predict
from bayesmil.outcomes.kinds.binary import Binary
from bayesmil.runtime import progress_bar
from bayesmil.settings import check_choice, check_count

_FEW_BAGS = 250
"""With fewer bags the luck of the folds matters more, so they are drawn twice."""
_PATH = ["score", "score_se", "gap", "gap_se"]


@dataclass(kw_only=True, eq=False, repr=False)
class SparseMIRVM(ClassifierMixin, BagEstimator):
    """The smallest set of features that predicts as well as `MIRVM` does with all of them.

    Correlated features share their evidence, so that `MIRVM` may be sure of none. This fits it, and
    searches forward for the features that best reproduce the instance logits at its mode. Each
    draw of the bag probabilities ``p_i`` is then projected onto the chosen set (projection
    predictive selection; Piironen, Paasiniemi and Vehtari 2020)::

        theta_S = argmin sum_i KL(p_i || P_i(theta_S))

    Bags with tasks are fitted by `MultiTaskMIRVM`: the tasks share one set of features, and each
    has its own weights.

    Departures from the paper: a weak penalty keeps each projection finite. The search and the size
    go by the instances' logits, which are many, and by no draws, so the seed decides neither.

    Parameters
    ----------
    n_features : "auto" or int, default "auto"
        "auto" keeps the fewest that explain 98% of the variance of those logits; or fewer, if they
        predict as well in a cross-validation that keeps each of `Bags.groups` in one fold; or
        none, if no model predicts there.
    max_features : int, default 30
        The length of the search, unless `n_features` is larger.
    inference : {"auto", "laplace", "nuts"}, default "auto"
        That of the full model. Within the folds it is always "laplace".
    draws : int, default 500
    focus, prior_scales, positive, progress, random_state
        As in `MIRVM`.

    Attributes
    ----------
    support_ : boolean ndarray of shape (n_features,)
    path_ : DataFrame
    members_ : dict
        The fitted estimator "full".
    coef_, intercept_, bag_size_coef_
        Means of the projected draws; for each of `tasks_`, if the bags have tasks.
    focus_ : float, or one for each task
        The full model's, at which the submodel holds it.
    precision_ : ndarray of shape (n_features,)
        The full model's, and infinite for a feature that was not selected.
    classes_, positive_, n_features_in_, feature_names_in_, idata_
        As in `MIRVM`.
    """

    n_features: int | str = "auto"
    max_features: int = 30
    focus: str | float = "learn"
    prior_scales: Mapping[str, float] | None = None
    inference: str = "auto"
    draws: int = 500
    positive: Any = None
    progress: bool = True
    random_state: int | np.random.RandomState | None = None

    _kind = Binary

    predict_proba = predict_proba
    transfer = transfer
    predict_instance_proba = two_classes.predict_instance_proba
    predict_exceedance = two_classes.predict_exceedance
    instance_summary = instance_summary
    predict_share = two_classes.predict_share
    calibrate_instances = two_classes.calibrate_instances
    focus_ = weights.focus_
    positive_ = two_classes.positive_
    __sklearn_tags__ = two_classes.tags
    predict_responsibility = two_classes.predict_responsibility

    @property
    def path_(self) -> pd.DataFrame:
        """A row for each number of features, from none on.

        `feature` is the one that the search adds. `score` is the mean log probability of held-out
        labels, and `gap` that less the full model's; each has its standard error. They judge the
        search, which finds other features in each fold. The row that is kept is `chosen`.
        """
        order, features = self._path["order"], self._features()
        table = pd.DataFrame(self._path["scores"], columns=_PATH).rename_axis("n_features")
        table.insert(0, "feature", pd.Series([None, *features[order].tolist()], dtype=object))
        return table.assign(chosen=table.index == self.support_.sum())

    def feature_relevance(self, *, prob: float = 0.9) -> pd.DataFrame:
        """`MIRVM.feature_relevance` of the projected draws, and how stable the selection is.

        Returns
        -------
        DataFrame
            A feature that is not selected has no interval: see ``members_["full"]`` for that.
            It also has each feature's `rank` in the search (NaN beyond its end), the `frequency`
            with which the folds' searches select it at the same size, and its `stand_ins`: the
            unselected features that could make at least half of its contribution, best first.
        """
        table, features = weights.feature_relevance(self, prob=prob), self._features()
        order, rank = self._path["order"], np.full(len(features), np.nan)
        rank[order] = np.arange(1, len(order) + 1)
        others: list[tuple[Any, ...]] = [()] * len(features)
        for k, shares in zip(order, self._path["stand_ins"], strict=False):
            best = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
            others[k] = tuple(features[best].tolist())
        tasks = len(table) // len(features)
        frequency = np.tile(self._path["frequency"], tasks)
        return table.assign(
            rank=np.tile(rank, tasks), frequency=frequency, stand_ins=others * tasks
        )

    def _anew(self) -> MIRVM:
        own = "inference", "draws", "positive", "progress", "random_state"
        return self.members_["full"]._anew().set_params(**{k: getattr(self, k) for k in own})

    def _features(self) -> np.ndarray:
        return self.idata_["posterior"]["feature"].to_numpy()

    def _check_settings(self) -> None:
        if isinstance(self.n_features, Integral):
            check_count("n_features", self.n_features, 0)
        else:
            check_choice("n_features, unless a count,", self.n_features, ("auto",))
        check_count("max_features", self.max_features)
        MIRVM(**self._of_the_full)._check_settings()

    @property
    def _of_the_full(self) -> dict[str, Any]:
        names = "focus", "prior_scales", "inference", "draws", "progress"
        return {name: getattr(self, name) for name in names}

    def _offers(self) -> Offers:
        return Offers("linear", tasks=hasattr(self, "tasks_"), sparse=True)

    def _idle_settings(self) -> dict[str, str]:
        return {}

    def _prepare(self, bags: Bags) -> bool:
        require_memory(
            4 * len(bags) * bags.n_features + 3 * int(bags.sizes.sum()) * self.max_features,
            f"A search among {bags.n_features:,} features of {bags.sizes.sum():,} instances",
            "Lower max_features, or search on a sample of the bags.",
        )
        return False

    def _fit(self, problem: Problem, rng: np.random.Generator, **how: Any) -> dict[str, Any]:
        bags, y, outcome, _ = problem
        kind: Any = MIRVM if bags.tasks is None else partial(MultiTaskMIRVM, share_mean=False)
        full = kind(
            borrow="all",
            smoothing=0,
            random_state=int(rng.integers(2**31 - 1)),
            **self._of_the_full,
        )

        quick = Laplace(draws=0, progress=False, **ROUGH)

        def assemble(bags: Bags, y: np.ndarray) -> Assembly:
            """A submodel is for bags of new groups, and so has no group effects."""
            return full._recipe(full).assemble(
                Problem(bags, y, outcome), quick, group_effects=False
            )

        model, data, _ = assemble(bags, y)
        size, longest = self._sizes(int(model.prior.varies.any(axis=0).sum()))
        seeds = range(1 + (len(bags) < _FEW_BAGS))
        folds = [fold for seed in seeds for fold in inner_folds(bags, y, INNER_FOLDS, seed)]
        if size is None and not folds:
            raise ValueError(
                "Checking that any features predict needs at least two bags, or groups, of each "
                "class. Give n_features a number."
            )
        reference = fit_member(full, problem)._posterior
        reference = Draws(model.function, data.tasks, reference.theta[..., : model.layout.size])
        projection = Projection.of(model, data, reference, self.progress)
        with progress_bar(self.progress, "Searching") as bar:
            mode = best_mode(model, data, on_step=bar.update, **ROUGH).point.theta
            order, enough = forward(model.function, mode, data, longest, bar.update)

        def tested(fold: Assembly, test: Bags, y: np.ndarray) -> dict[str, Any]:
            own, proba = search_and_predict(*fold[:2], test, longest)
            return {"order": own, "proba": proba.T, "score": as_density(proba, y, SUREST).T}

        held = cross_predict(assemble, tested, bags, y, folds, progress=self.progress)
        orders = [part["order"] for part in held.parts]
        seen = np.isin(range(held.n_bags), held.bags)
        pointwise = held["score"].T * data.weights / data.weights.mean()
        scores = Scores(pointwise[..., seen], fold_units(bags)[seen])
        size = scores.chosen_size(enough) if size is None else size
        fit, others = projection.onto(order[:size], held["proba"][:, size] if seen.all() else None)
        features = np.arange(bags.n_features)
        support, chosen = (
            np.isin(features, order[:size]),
            [np.isin(features, o[:size]) for o in orders],
        )
        path = {
            "order": np.array(order, dtype=int),
            "scores": scores.table() if folds else np.full((longest + 1, len(_PATH)), np.nan),
            "frequency": np.mean(chosen, axis=0) if folds else np.full(len(features), np.nan),
            "stand_ins": others,
        }
        return {
            "_posterior": fit.posterior,
            "idata_": tree_of(
                model, data, replace(fit, groups=sampler_statistics(full.idata_)), rng
            ),
            "members_": {"full": full},
            "_path": path,
            "support_": support,
            "precision_": np.where(support, full.precision_, np.inf),
            **weights.linear_results(model, data, fit),
            **({} if bags.tasks is None else {"tasks_": data.tasks.names}),
        }

    def _sizes(self, usable: int) -> tuple[int | None, int]:
        """The number of features to keep, if it is given, and the length of the search."""
        if isinstance(self.n_features, str):
            return None, min(self.max_features, usable)
        if self.n_features > usable:
            raise ValueError(f"n_features is {self.n_features}, but only {usable} features vary.")
        return self.n_features, min(max(self.max_features, self.n_features), usable)
