"""Which of two classes a single instance can cause, if the user does not say.

MIRVM is fitted both ways round, roughly and to a bounded part of the data. Labels such as 0
and 1, or "normal" and "cancer", stand unless the evidence is clearly against them. Between other
words the evidence alone decides, so that the order of the names does not.
"""

from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from bayesmil.bags import Bags
from bayesmil.bags.words import positive_index
from bayesmil.data.access import is_stored
from bayesmil.data.tasks import Tasks
from bayesmil.data.workers import DaskWorkers, Workers
from bayesmil.estimators.offers import offers
from bayesmil.estimators.recipes.machine import Machine
from bayesmil.estimators.recipes.recipe import Problem
from bayesmil.inference.evidence import ROUGH
from bayesmil.inference.fit import is_affordable
from bayesmil.inference.laplace import Laplace
from bayesmil.inference.modes import best_mode
from bayesmil.inference.starts import LARGE_BAG, most_unusual
from bayesmil.models.priors.hierarchical import CLEAR_GAIN
from bayesmil.runtime import allowed_threads, progress_bar, quietly, warn

_JUDGES = (("linear", "ridge", 1), ("linear", "hierarchical", 3), ("rbf", "ridge", 3))
"""Asked in turn, until one's gain in log evidence is that many times `CLEAR_GAIN`. The second finds
a few features among very many. But it does not pay for its precisions, so chance moves its evidence
far more. So does the choice of landmarks that of the third, which linear estimators do without."""
_BASIS = {"n_landmarks": 50, "length_scale": 0.4, "bag_size": "learn", "precision": None}
_LEAN = 0.5
"""In log evidence: a task that favours its labels by more keeps them, for all tasks."""
_MOST_BAGS, _KEPT = 200, 8
"""Of each class; and of a large bag, the instances that each measure of being unusual keeps."""


class _Judge(Machine):
    def tasks(self, bags: Bags) -> Tasks:
        return Tasks() if bags.tasks is None else Tasks.of(bags)


def directed(estimator: Any, problem: Problem) -> Problem:
    """The problem with its positive class settled. It warns if that is not the labels' own."""
    bags, y, outcome, _ = problem
    free, source = getattr(estimator, "positive", True) is None, estimator._source
    if not free or getattr(estimator, "prior_mean", None) is not None:
        return problem
    named = positive_index(outcome.classes.tolist()) is not None
    if source is not None:
        usual, kept = (
            positive_index(outcome.names.tolist()),
            outcome.names[1] in source._outcome.names,
        )
        if usual == 1 or (usual is None and kept) or not np.ptp(y):
            return problem
        # The source may have overruled labels that are the right way round here.
        both = (estimator._method.assemble(problem._replace(y=own)) for own in (y, 1 - y))
        first, second = (best_mode(model, data, **ROUGH).log_evidence for model, data, _ in both)
        reverse, named = second > first, False
    else:
        reverse = bags.sizes.max() > 1 and _is_reversed(estimator, problem, named)
    if reverse:
        problem = problem._replace(y=1 - y, outcome=replace(outcome, index=1 - outcome.index))
    elif named:
        return problem
    other, positive = problem.outcome.names.tolist()
    why = "the evidence is clear, though the labels suggest otherwise"
    warn(
        f"Took {positive!r} as the positive class, the one that a single instance can cause"
        f"{f': {why}' * named}. If that is {other!r}, pass positive={other!r}."
    )
    return problem


def _is_reversed(estimator: Any, problem: Problem, named: bool) -> bool:
    bags, y = _part(problem.bags, problem.y, problem.client)
    lean, quick = 0.0, Laplace(draws=0, progress=False, **ROUGH)

    def evidence(recipe: _Judge, y: np.ndarray, focus: str | float, some: Any = np.s_[:]) -> float:
        own = Problem(bags[some], y[some], replace(problem.outcome, focus=focus))
        model, data, _ = recipe.assemble(own, quick)
        return best_mode(model, data, on_step=bar.update, **ROUGH).log_evidence

    focus: str | float = 1 if named else "learn"
    with progress_bar(estimator.progress, "Checking the positive class") as bar, quietly():
        for kernel, prior, times in _JUDGES[: 2 if offers(estimator).kind == "linear" else 3]:
            judge = _Judge(SimpleNamespace(kernel=kernel, prior=prior, progress=False, **_BASIS))
            clear = times * CLEAR_GAIN
            gain = (other := evidence(judge, 1 - y, focus)) - evidence(judge, y, focus)
            if named and gain > clear:  # Where the whole bag carries the label, either way will do.
                gain = other - evidence(judge, y, "learn")
            if named and gain > clear and len(tasks := judge.tasks(bags).members(bags)) > 1:
                # One task's reversed labels must not turn another's round.
                return all(
                    evidence(judge, 1 - y, 1, k) > evidence(judge, y, 1, k) - _LEAN for k in tasks
                )
            if abs(gain) > clear:
                return gain > 0
            lean += gain / clear
    return not named and lean > 0


def _part(bags: Bags, y: np.ndarray, client: Any) -> tuple[Bags, np.ndarray]:
    """Some bags of each class. Large ones are cut down to where any witnesses are likely to be."""
    order = np.random.default_rng(0).permutation(len(y))
    some = np.sort(np.concatenate([order[y[order] == k][:_MOST_BAGS] for k in (0, 1)]))
    bags = bags[some]
    if bags.sizes.mean() >= 2 * LARGE_BAG and not is_affordable(bags, bags.n_features):
        bags.boxes = None  # They need not travel to a cluster.
        workers = (
            DaskWorkers(bags, client)
            if client and is_stored(bags)
            else Workers(bags, allowed_threads())
        )
        ranked = most_unusual(bags, workers, np.ones(len(bags), bool))
        cut = bags._with_values(rows[rank < _KEPT] for rows, rank in ranked)
        cut.groups = bags.groups
        return cut, y[some]
    return bags, y[some]
