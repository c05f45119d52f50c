"""MIRVM on the few features that reproduce it."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from bayesmil.bags import Bags
from bayesmil.data.memory import require_memory
from bayesmil.data.units import fold_units
from bayesmil.estimators.base import fit_quietly
from bayesmil.estimators.folds import inner_folds
from bayesmil.estimators.mirvm import MIRVM
from bayesmil.estimators.multitask import MultiTaskMIRVM
from bayesmil.estimators.noisy_or import NoisyOrClassifier
from bayesmil.estimators.offers import Offers
from bayesmil.estimators.validation import check_choice, check_count
from bayesmil.estimators.weights import linear_results
from bayesmil.inference.idata import sampler_statistics, tree_of
from bayesmil.inference.selection.method import Projection
from bayesmil.inference.selection.validation import Scores, held_out
from bayesmil.runtime import progress_bar

_FOLDS, _FEW_BAGS = 5, 250
"""With fewer bags the luck of the folds matters more, so they are drawn twice."""
_PATH = ["score", "score_se", "gap", "gap_se"]


class SparseMIRVM(NoisyOrClassifier):
    """The smallest set of features that predicts as well as `MIRVM` does with all of them.

    Correlated features share their evidence, so that `MIRVM` may be sure of none. This fits it, and
    searches forward for the features whose submodel best reproduces its bag probabilities ``p_i``
    (projection predictive selection; Piironen, Paasiniemi and Vehtari 2020)::

        theta_S = argmin sum_i KL(p_i || P_i(theta_S))

    Each draw of the full model is then projected onto the chosen set. Bags with tasks are fitted by
    `MultiTaskMIRVM`: the tasks share one set of features, and each has its own weights.

    Departures from the paper: a weak penalty keeps each projection finite, and the size is the
    smallest that is shown to be nearly as good, not the smallest that is not shown to be worse.

    Parameters
    ----------
    n_features : "auto" or int, default "auto"
        "auto" chooses by cross-validation, with the full model and the search inside each fold,
        and with each of `Bags.groups` in one fold. It may choose none.
    max_features : int, default 30
        The length of the search, unless `n_features` is larger.
    inference : {"auto", "laplace", "nuts"}, default "auto"
        That of the full model. Within the folds it is always "laplace".
    draws : int, default 500
    positive, progress, random_state
        As in `MIRVM`.

    Attributes
    ----------
    support_ : boolean ndarray of shape (n_features,)
    path_ : DataFrame
    members_ : dict
        The fitted estimator "full".
    coef_, intercept_, bag_size_coef_
        Means of the projected draws; for each of `tasks_`, if the bags have tasks.
    precision_ : ndarray of shape (n_features,)
        The full model's, and infinite for a feature that was not selected.
    classes_, positive_, n_features_in_, feature_names_in_, idata_
        As in `MIRVM`.
    """

    members_: dict[str, Any]
    _path: dict[str, np.ndarray]

    def __init__(
        self,
        *,
        n_features: int | str = "auto",
        max_features: int = 30,
        inference: str = "auto",
        draws: int = 500,
        positive: Any = None,
        progress: bool = True,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_features = n_features
        self.max_features = max_features
        self.inference = inference
        self.draws = draws
        self.positive = positive
        self.progress = progress
        self.random_state = random_state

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
            It also has each feature's `rank` in the search (NaN beyond its end), the `frequency`
            with which the folds' searches select it at the same size, and its `stand_ins`: the
            unselected features that could make at least half of its contribution, best first.
        """
        table, features = super().feature_relevance(prob=prob), self._features()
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

    def _features(self) -> np.ndarray:
        return self.idata_["posterior"]["feature"].to_numpy()

    def _check_settings(self) -> None:
        if isinstance(self.n_features, Integral):
            check_count("n_features", self.n_features, 0)
        else:
            check_choice("n_features, unless a count,", self.n_features, ("auto",))
        check_count("max_features", self.max_features)
        MIRVM(inference=self.inference, draws=self.draws)._check_settings()

    def _offers(self) -> Offers:
        return Offers("linear", tasks=hasattr(self, "tasks_"), sparse=True)

    def _check_size(self, bags: Bags) -> None:
        require_memory(
            4 * len(bags) * bags.n_features + 3 * int(bags.sizes.sum()) * self.max_features,
            f"A search among {bags.n_features:,} features of {bags.sizes.sum():,} instances",
            "Lower max_features, or search on a sample of the bags.",
        )

    def _fit(self, bags: Bags, y: np.ndarray, rng: np.random.Generator) -> dict[str, Any]:
        settings = {name: getattr(self, name) for name in ("inference", "draws", "progress")}
        kind = MIRVM if bags.tasks is None else MultiTaskMIRVM
        full = kind(borrow="all", random_state=int(rng.integers(2**31 - 1)), **settings)
        model, data, _ = full._assemble(bags, y)
        size, longest = self._sizes(int(model.prior.varies.any(axis=0).sum()))
        seeds = rng.integers(2**31 - 1, size=1 + (len(bags) < _FEW_BAGS)).tolist()
        folds = [fold for seed in seeds for fold in inner_folds(bags, y, _FOLDS, seed)]
        if size is None and not folds:
            raise ValueError(
                "Choosing the number of features needs at least two bags, or groups, of each "
                "class. Give n_features a number."
            )
        projection = Projection.of(
            model, data, fit_quietly(full, bags, y)._posterior, self.progress
        )
        order = projection.order(longest)

        orders, counts = [], np.zeros(len(y))
        proba, pointwise = np.zeros((2, longest + 2, len(y)))
        with progress_bar(self.progress, "Cross-validating", len(folds) * longest) as bar:
            for train, test in folds:
                fold = full._assemble(bags[train], y[train])[:2]
                found = held_out(
                    *fold,
                    bags[test],
                    longest,
                    rng,
                    thorough=projection.thorough,
                    on_step=bar.update,
                )
                orders.append(found.order)
                counts[test] += 1
                proba[:, test] += found.proba
                pointwise[:, test] += Scores.of_proba(found.proba, y[test])
        pointwise *= data.weights / data.weights.mean()
        scores = Scores(pointwise[:, (seen := counts > 0)] / counts[seen], fold_units(bags)[seen])
        size = scores.chosen_size() if size is None else size

        fit, others = projection.onto(order[:size], proba[size] / counts if seen.all() else None)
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
            **linear_results(model, data, fit),
            **({} if bags.tasks is None else {"tasks_": data.tasks.names}),
        }

    def _sizes(self, usable: int) -> tuple[int | None, int]:
        """The number of features to keep, if it is given, and the length of the search."""
        if isinstance(self.n_features, str):
            return None, min(self.max_features, usable)
        if self.n_features > usable:
            raise ValueError(f"n_features is {self.n_features}, but only {usable} features vary.")
        return self.n_features, min(max(self.max_features, self.n_features), usable)
