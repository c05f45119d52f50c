"""A `Machine` for a new task, under the prior that a fitted one taught."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesmil.bags import Bags
from bayesmil.bags.matrices import listing
from bayesmil.data.coding import SEVERAL, UNSEEN
from bayesmil.data.scaling import in_other_units
from bayesmil.data.shards import Shards
from bayesmil.data.tasks import Tasks
from bayesmil.data.training import Training
from bayesmil.estimators.recipes.machine import Machine
from bayesmil.estimators.recipes.recipe import Assembly, Problem
from bayesmil.inference.fit import Effort
from bayesmil.models.grouped import with_group_effects
from bayesmil.models.likelihoods.bernoulli import Bernoulli
from bayesmil.models.predictors.linear import Linear
from bayesmil.models.predictors.rbf import RBF, by_range, from_range, held_width
from bayesmil.models.priors.ridge import Ridge
from bayesmil.models.priors.shrinkage import SIZE_MEAN, ratio
from bayesmil.models.priors.taught import Taught
from bayesmil.outcomes.outcome import Form

_THE_SOURCES = "focus smoothing pooling outcome kernel length_scale precision positive"
_THE_SOURCES += " baseline strata"
_SOME = 0.25
"""A source that has itself borrowed so much had a clear teacher, whatever its mixed draws show."""


class Transfer(Machine):
    """The estimator's `_source` gives the scaling, any kernel, the pooling and the likelihood."""

    def check(self) -> None:
        super().check()
        for name in _THE_SOURCES.split():
            own = self._given(name)
            if not np.array_equal(own, getattr(self.settings._source, name, own)):
                raise ValueError(f"{name} has no effect after transfer: the source's holds.")

    def is_taught(self, data: Training) -> bool:
        return True

    def assemble(
        self, problem: Problem, effort: Effort | None = None, group_effects: bool = True
    ) -> Assembly:
        (bags, y, _, client), source = problem, self.settings._source
        function, likelihood = (
            source._posterior.function,
            getattr(source, "_likelihood", Bernoulli()),
        )
        _check_covariates(bags, function.coding)
        predictor, data = _predictor(source._posterior, Shards.of(bags, Tasks(), client), y)
        grouped = with_group_effects(likelihood, bags, y, Tasks())
        form = Form(function.pooling, grouped, SIZE_MEAN * likelihood.binary)
        model = self._model(predictor, form, Ridge)
        theta = source._posterior.theta
        known = function.layout.split(theta.reshape(-1, *theta.shape[2:]))
        unknown = model.layout.split(np.full((*known["b"].shape, model.layout.size), np.nan))
        found: dict[str, Any] = {}
        if isinstance(predictor, RBF):
            found = {
                name: getattr(source, name) for name in ("length_scale_", "_origins", "_averaged")
            }
            found["landmarks_"] = from_range(predictor.basis.scaling[0], predictor.basis.landmarks)
        prior = Taught.by(model.layout.join(unknown | known), model.prior)
        if np.ndim(borrowed := getattr(source, "borrowing_", 0)) == 0 and borrowed > _SOME:
            prior = replace(prior, clarity=np.inf)
        return Assembly(replace(model, prior=prior), data, found)


def _check_covariates(bags: Bags, coding: Any) -> None:
    known = [] if coding is None else [name.casefold() for name in coding.names]
    given = [] if bags.covariates is None else bags.covariates.columns
    if others := [name for name in given if name.casefold() not in known]:
        raise ValueError(
            f"The source model has no effect for the covariates {listing(others)}: leave them out, "
            "or fit the source with them."
        )
    if coding is not None:
        coding.check(bags)


def _predictor(posterior: Any, shards: Shards, y: np.ndarray) -> tuple[Linear, Training]:
    """The source's. But bags in other units are scaled by themselves, as any of its tasks were."""
    predictor, own = posterior.function.predictor.of_task(0), shards.scaling
    if (coding := predictor.scaling.coding) is not None:
        new = coding.design(shards.bags).sum(axis=0).astype(int) * (coding.kind == UNSEEN)
        coding = replace(coding, count=coding.count + new)
        predictor = replace(predictor, scaling=replace(predictor.scaling, coding=coding))
    theirs, enough = predictor.scaling, len(shards.bags) >= SEVERAL
    inputs = predictor.inputs
    apart = len(posterior.tasks) > 1 and not posterior.tasks.alike
    apart = enough and (
        apart
        or in_other_units(ratio(inputs.gain, own.gain), (own.center - inputs.center) * inputs.gain)
    )
    if apart and isinstance(predictor, RBF):
        sample = shards.sample(held_width(len(predictor.basis.landmarks))).bags
        basis = replace(predictor.basis, scaling=by_range(shards, sample))
        predictor = RBF.on(basis, shards, y)[0]
        predictor = replace(predictor, scaling=replace(predictor.scaling, coding=theirs.coding))
    if isinstance(predictor, RBF):
        names = predictor.basis.names
        return predictor, Training.of(shards, predictor, y, held_width(len(names)), names)
    new = apart | (enough & ~theirs.varies)  # A feature that never varied there may matter here.
    center, gain = np.where(new, [own.center, own.gain], [theirs.center, theirs.gain])
    log_size = own.log_size if apart else theirs.log_size
    theirs = replace(theirs, smoothing=theirs.smoothing * (shards.bags.boxes is not None))
    predictor = Linear(replace(theirs, center=center, gain=gain, log_size=log_size))
    return predictor, Training.of(shards, predictor, y)
