"""An average of bayesmil's models that needs no choices."""

from dataclasses import replace
from math import gcd
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted

from bayesmil.bags import Bags
from bayesmil.data.shards import Shards
from bayesmil.data.training import Tasks, Training, bag_labels
from bayesmil.estimators.base import fit_quietly, left_out_proba
from bayesmil.estimators.classifier import BagClassifier
from bayesmil.estimators.mirvm import MIRVM
from bayesmil.estimators.offers import Offers
from bayesmil.estimators.sccmil import SCCMIL
from bayesmil.estimators.validation import check_choice, check_count
from bayesmil.estimators.whole_bags import SetKernelMIL
from bayesmil.inference import idata
from bayesmil.inference.landmarks import Landmarks, check_kernel_memory
from bayesmil.inference.posteriors.average import (
    Average,
    Recorded,
    learn_sharpening,
    stacking_weights,
)
from bayesmil.models.layout import Labelled
from bayesmil.models.likelihoods.bernoulli import Bernoulli
from bayesmil.runtime import progress_bar

_PSEUDO_BAGS = 5.0
_LANDMARKS = 200
_LOCAL = 0.4
"""The kernel member's length scale, unless some instances lie beyond its reach."""
_LEAST_DRAWS, _NETWORK_DRAWS = 100, 250
"""A member supplies only a part of the draws, so it has half as many, down to the first. SCC-MIL,
whose draws are dearest, has a quarter, down to the second."""
_SHORT_RUN: dict[str, Any] = {"chains": 4, "tune": 150, "sample_kwargs": {"max_length": 1}}
"""A member's chains need only settle its predictions, which takes far less than its weights."""


class AutoMIL(BagClassifier):
    """A weighted average of linear MIRVM, kernel MIRVM, SCC-MIL and a set kernel.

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
        Fit the members in parallel, through joblib. The result does not depend on it.
    positive, progress, random_state
        As in `MIRVM`.

    Attributes
    ----------
    members_ : dict
        The fitted estimators "linear", "kernel", "sccmil" and "set".
    weights_ : pandas.Series
        Each member's weight.
    classes_, positive_, n_features_in_, feature_names_in_, idata_
        As in `MIRVM`. The posterior holds `bag_proba`; the parameters are in the members' `idata_`.
    """

    members_: dict[str, Any]
    _posterior: Average

    def __init__(
        self,
        *,
        weights: str = "stacking",
        draws: int = 1000,
        n_jobs: int | None = None,
        positive: Any = None,
        progress: bool = True,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.weights = weights
        self.draws = draws
        self.n_jobs = n_jobs
        self.positive = positive
        self.progress = progress
        self.random_state = random_state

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

    def _check_size(self, bags: Bags) -> None:
        check_kernel_memory(bags, _LANDMARKS)

    def _offers(self) -> Offers:
        return Offers("average")

    def fit(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, *, client: Any = None
    ) -> Self:
        """As `MIRVM.fit`. With a `client` the members are fitted in turn, whatever `n_jobs` is."""
        return self._fit_with(self._fit, X, y, sample_weight, streamed=True, client=client)

    def _fit(
        self, bags: Bags, y: np.ndarray, rng: np.random.Generator, *, client: Any = None
    ) -> dict[str, Any]:
        seed, few = (
            int(rng.integers(2**31 - 1)),
            max(self.draws // 2, min(self.draws, _LEAST_DRAWS)),
        )
        shared: dict[str, Any] = {"draws": few, "progress": False, "random_state": seed}
        short: dict[str, Any] = (
            shared | _SHORT_RUN | {"draws": max(-(-few // _SHORT_RUN["chains"]), 2)}
        )
        network: dict[str, Any] = shared | {"draws": max(few // 2, min(few, _NETWORK_DRAWS))}
        reach = Landmarks.among(Shards.of(bags, Tasks(), client), _LANDMARKS).reach
        members: dict[str, Any] = {
            "linear": MIRVM(**short),
            "kernel": MIRVM(
                kernel="rbf",
                prior="ridge",
                n_landmarks=_LANDMARKS,
                length_scale=None if reach else _LOCAL,
                **short,
            ),
            "sccmil": SCCMIL(n_subcategories=10, n_init=2, **network),
            "set": SetKernelMIL(**shared),
        }
        jobs = [delayed(_fitted)(member, bags, y, client) for member in members.values()]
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
            learn_sharpening(weights @ right, counts),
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
        groups["fit_stats"] = idata.fit_stats(data, Bernoulli(), weights @ left_out[:, kept], {})
        converged = min(member.idata_.attrs["converged"] for member in members.values())
        tree = idata.assemble(groups, inference="average", converged=converged, n_bags=len(bags))
        return {"members_": members, "_posterior": average, "idata_": tree}


def _fitted(member: Any, bags: Bags, y: np.ndarray, client: Any) -> tuple[Any, np.ndarray]:
    return fit_quietly(member, bags, y, client), left_out_proba(member, bags, y, client)
