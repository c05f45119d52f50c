"""Give SCC-MIL's prior its directions and its anchors. Neither depends on the seed.

Rare witnesses hardly move a bag's mean, so among many features the directions may miss them. Linear
MIRVM finds them. Its weights become one more direction if its evidence on all features is clearly
above that on the directions alone (empirical Bayes).
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from bayesmil.data.blocks import Block, Copied
from bayesmil.data.scaling import Scaling
from bayesmil.data.sources import InMemory
from bayesmil.data.subset import by_rank, starts_for
from bayesmil.data.training import Training
from bayesmil.inference.evidence import ROUGH, maximise_evidence
from bayesmil.inference.log_likelihood import LogLikelihood
from bayesmil.inference.sampling.hamiltonian import coarse
from bayesmil.inference.starts import best_start
from bayesmil.models.likelihoods.bernoulli import Bernoulli
from bayesmil.models.model import BagFunction, Model
from bayesmil.models.poolings.noisy_or import NoisyOr
from bayesmil.models.predictors.linear import Linear
from bayesmil.models.priors.anchored import Anchored
from bayesmil.models.priors.directions import basis_for, with_line
from bayesmil.models.priors.hierarchical import CLEAR_GAIN, Hierarchical
from bayesmil.models.priors.shrinkage import SIZE_MEAN, Shrinkage, linear_terms, ratio

_ANCHOR_INSTANCES, _OF_A_BAG = 1_000, 64
"""Dozens for each sub-category; and enough to hold a bag's witnesses."""


def linear_model(scaling: Scaling) -> Model[Shrinkage]:
    """Linear MIRVM, without a focus or covariates."""
    predictor, pooling = Linear(replace(scaling, coding=None)), NoisyOr()
    others = linear_terms(pooling.neutral(scaling.log_size), SIZE_MEAN)
    prior = Hierarchical.initial(BagFunction(predictor, pooling).layout, scaling.varies, others)
    return Model(predictor, pooling, Bernoulli(), prior)


def placed(model: Model[Anchored], data: Training, on_step: Callable[[], object]) -> Anchored:
    """The model's prior, for these bags."""
    assert data.shards is not None
    scaling, rng = model.predictor.scaling, np.random.default_rng(0)
    linear = linear_model(data.shards.scaling)
    plain = Training.of(data.shards, linear.predictor, data.y)
    mode = best_start(linear, plain, on_step=on_step, **ROUGH)
    p = linear.layout.split(mode.point.theta[0])
    weights = p["w"] * ratio(linear.predictor.scaling.gain[0], scaling.gain[0])
    line = coarse(np.append(weights, p["b"]))
    rows = data.sample.rows[data.sample.segments.sample(_ANCHOR_INSTANCES, rng)].astype(float)
    basis = basis_for(data, scaling.varies[0])
    if basis.shape[1] <= scaling.varies.sum() and weights.any():
        gain = mode.log_evidence - _evidence_along(basis, line, scaling, data)
        basis = with_line(basis, line[:-1], rows) if gain > CLEAR_GAIN else basis
    along = rows @ basis
    return replace(
        model.prior,
        layout=along_basis(model, basis).layout,
        basis=basis,
        anchors=model.prior.starts.prior(along[:, :-1], model.prior.count, rng),
        line=np.linalg.lstsq(along, rows @ line, rcond=1e-3)[0][:-1],
    )


def along_basis(model: Model[Anchored], basis: np.ndarray) -> Model[Anchored]:
    """The same model, for blocks whose rows have been multiplied by the `basis`."""
    predictor: Any = model.predictor
    return replace(model, predictor=replace(predictor, scaling=_plain(predictor.scaling, basis)))


def _plain(scaling: Scaling, basis: np.ndarray) -> Scaling:
    ones = np.ones((1, basis.shape[1] - 1))
    return replace(scaling, center=0 * ones, gain=ones)


def _evidence_along(basis: np.ndarray, line: np.ndarray, scaling: Scaling, data: Training) -> float:
    """Linear MIRVM's on the directions. Large bags are cut down around what the `line` marks."""
    directions = basis[:, :-1] * np.sqrt(basis.shape[1] - 1)
    parts = data.sources[0].map(_cut, line, directions, per_bag=starts_for(len(data.y), 0))
    model, block = linear_model(_plain(scaling, basis)), Copied.joined(parts)
    likelihood = LogLikelihood(model.function, model.likelihood, [InMemory(block)], data.labels)
    return maximise_evidence(likelihood, model.prior, **ROUGH).log_evidence


def _cut(block: Block, line: np.ndarray, directions: np.ndarray, starts: np.ndarray) -> Copied:
    few = by_rank(block, block.times(line[None]), _OF_A_BAG, starts)
    return replace(few, rows=few.rows @ directions, design=few.design[:, :0])
