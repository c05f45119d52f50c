"""An average of bayesmil's models that needs no choices."""

from dataclasses import dataclass, replace
from math import gcd
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import ClassifierMixin
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted

from bayesmil.bags import Bags
from bayesmil.data.shards import Shards
from bayesmil.data.tasks import Tasks
from bayesmil.data.training import Training, bag_labels
from bayesmil.estimators import two_classes
from bayesmil.estimators.base import BagEstimator, fit_member, fit_on_client, predict_proba
from bayesmil.estimators.held_out import left_out_proba
from bayesmil.estimators.kinds import instance_summary
from bayesmil.estimators.mirvm import MIRVM
from bayesmil.estimators.offers import Offers
from bayesmil.estimators.recipes.recipe import Problem
from bayesmil.estimators.whole_bags import SetKernelMIL
from bayesmil.inference import idata
from bayesmil.inference.landmarks import Landmarks, check_kernel_memory
from bayesmil.inference.left_out import as_density
from bayesmil.inference.posteriors.average import (
    Average,
    Recorded,
    learn_sharpening,
    stacking_weights,
)
from bayesmil.models.layout import Labelled
from bayesmil.models.likelihoods.bernoulli import Bernoulli
from bayesmil.outcomes.kinds.binary import Binary
from bayesmil.runtime import progress_bar
from bayesmil.settings import check_choice, check_count

_PSEUDO_BAGS = 5.0
"""Credited to each member, so that a few dozen bags cannot give one all the weight."""
_LANDMARKS = 200
"""Fewer than `MIRVM` has by itself, as the kernel is one member of three."""
_LOCAL = 0.4
"""The kernel member's length scale, unless some instances lie beyond its reach."""
_LEAST_DRAWS = 100
"""A member supplies only a part of the draws, so it has half as many, down to this."""
_SHORT_RUN: dict[str, Any] = {"chains": 4, "tune": 150, "sample_kwargs": {"max_length": 1}}
"""A member's chains need only settle its predictions, which takes far less than its weights."""


@dataclass(kw_only=True, eq=False, repr=False)
class AutoMIL(ClassifierMixin, BagEstimator):
    """A weighted average of linear MIRVM, kernel MIRVM and a set kernel.

    With the members' probabilities ``p_m`` and weights ``w_m``, for a bag or an instance::

        P(positive) = sigmoid(s logit(sum_m w_m p_m))

    The factor ``s`` undoes the under-confidence of an average, and is learned from left-out
    training bags. The set kernel judges only whole bags, so for instances and for bags of one the
    others share its weight. The posterior draws are a mixture of the members', so intervals include
    their disagreement. The kernel member keeps a short length scale: the linear member already
    covers the long ones.

    Parameters
    ----------
    weights : {"stacking", "equal"}, default "stacking"
        "stacking" favours the members that best predict each training bag when it is left out
        (by reweighting; if most bags share a patient, by three refits). It is shrunk towards equal
        weights, strongly so for few bags.
    draws : int, default 1000
        In all. They are independent, and are dealt into four chains if four divides them.
    n_jobs : int, optional
        Fit the members in parallel, through joblib. The result does not depend on it. With a
        `client` they are fitted in turn.
    positive, progress, random_state
        As in `MIRVM`.

    Attributes
    ----------
    members_ : dict
        The fitted estimators "linear", "kernel" and "set".
    weights_ : pandas.Series
        Each member's weight.
    classes_, positive_, n_features_in_, feature_names_in_, idata_
        As in `MIRVM`. The posterior holds `bag_proba`; the parameters are in the members' `idata_`.
    """

    weights: str = "stacking"
    draws: int = 1000
    n_jobs: int | None = None
    positive: Any = None
    progress: bool = True
    random_state: int | np.random.RandomState | None = None

    _kind = Binary
    _sharpens = True
    """False under a link between classes, which learns that from the plain average itself."""

    fit = fit_on_client
    predict_proba = predict_proba
    predict_instance_proba = two_classes.predict_instance_proba
    predict_exceedance = two_classes.predict_exceedance
    instance_summary = instance_summary
    predict_share = two_classes.predict_share
    calibrate_instances = two_classes.calibrate_instances
    positive_ = two_classes.positive_
    __sklearn_tags__ = two_classes.tags

    @property
    def weights_(self) -> pd.Series:
        check_is_fitted(self)
        return pd.Series(self._posterior.weights, index=list(self.members_), name="weight")

    def feature_relevance(self, *, prob: float = 0.9) -> pd.DataFrame:
        """That of the linear member, the only one with a weight per feature."""
        check_is_fitted(self)
        return self.members_["linear"].feature_relevance(prob=prob)

    def _check_settings(self) -> None:
        check_choice("weights", self.weights, ("stacking", "equal"))
        check_count("draws", self.draws, 2)

    def _idle_settings(self) -> dict[str, str]:
        return {}

    def _prepare(self, bags: Bags) -> bool:
        check_kernel_memory(bags, _LANDMARKS)
        return True

    def _offers(self) -> Offers:
        return Offers("average")

    def _fit(self, problem: Problem, rng: np.random.Generator, **how: Any) -> dict[str, Any]:
        bags, y, _, client = problem
        seed, few = (
            int(rng.integers(2**31 - 1)),
            max(self.draws // 2, min(self.draws, _LEAST_DRAWS)),
        )
        shared: dict[str, Any] = {"draws": few, "progress": False, "random_state": seed}
        short: dict[str, Any] = (
            shared | _SHORT_RUN | {"draws": max(-(-few // _SHORT_RUN["chains"]), 2)}
        )
        reach = Landmarks.among(Shards.of(bags, Tasks(), client), _LANDMARKS).reach
        members: dict[str, Any] = {
            "linear": MIRVM(smoothing=0, **short),
            "kernel": MIRVM(
                kernel="rbf",
                prior="ridge",
                n_landmarks=_LANDMARKS,
                length_scale=None if reach else _LOCAL,
                **short,
            ),
            "set": SetKernelMIL(**shared),
        }
        jobs = [delayed(_fitted)(member, problem) for member in members.values()]
        data, left_out = Training(bags, y, Tasks(), []), np.empty((len(jobs), len(bags)))
        with progress_bar(self.progress, "Fitting AutoMIL", len(jobs), "model") as bar:
            fits = Parallel(self.n_jobs if client is None else 1, return_as="generator")(jobs)
            for k, (name, fit) in enumerate(zip(list(members), fits, strict=True)):
                members[name], left_out[k] = fit
                bar.update()

        kept, known = data.kept, ~np.isnan(left_out).any(axis=0)
        right, counts = np.where(y, left_out, 1 - left_out)[:, known], data.weights[known]
        weights = np.full(len(members), 1 / len(members))
        if self.weights == "stacking":
            weights = stacking_weights(right, counts, _PSEUDO_BAGS)
        of_instances = weights * [name != "set" for name in members]
        average = Average(
            [member._posterior for member in members.values()],
            weights,
            learn_sharpening(weights @ right, counts) if self._sharpens else 1.0,
            of_instances / of_instances.sum(),
            self.draws,
            gcd(self.draws, _SHORT_RUN["chains"]),
        )

        recorded: list[Any] = [Recorded(idata.recorded_logits(m.idata_)) for m in members.values()]
        numbered = Bags(bags[kept], ids=np.arange(len(kept)))
        logits = replace(average, members=recorded).logits(numbered, "bag")
        logits = logits.reshape(*average.shape, -1)
        labels = bag_labels(bags)[kept]
        proba: Labelled = {"bag_proba": (("bag",), expit(logits))}
        groups = {
            "posterior": idata.draws_dataset(proba, {"bag": labels}),
            **idata.pointwise_groups(logits, data, rng, Bernoulli()),
        }
        groups["fit_stats"] = idata.fit_stats(
            data, Bernoulli(), as_density(weights @ left_out, y)[kept], {}
        )
        converged = min(member.idata_.attrs["converged"] for member in members.values())
        tree = idata.assemble(groups, inference="average", converged=converged, n_bags=len(bags))
        return {"members_": members, "_posterior": average, "idata_": tree}


def _fitted(member: Any, problem: Problem) -> tuple[Any, np.ndarray]:
    return fit_member(member, problem), left_out_proba(
        member, problem.bags, problem.y, problem.client
    )
