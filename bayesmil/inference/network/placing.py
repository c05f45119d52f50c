"""Give SCC-MIL's prior its directions, its anchors and its focus. None depends on the seed.

Linear MIRVM's evidence may raise the focus, and chooses between any two bases (empirical Bayes).
Rare witnesses hardly move a bag's mean, so among many features the directions may miss them: if
MIRVM does clearly better on all features, its weights become one more direction.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from bayesmil.data.blocks import Block, Copied
from bayesmil.data.scaling import Scaling
from bayesmil.data.sources import InMemory
from bayesmil.data.subset import by_rank, starts_for
from bayesmil.data.training import Training
from bayesmil.inference.evidence import ROUGH, Mode, maximise_evidence
from bayesmil.inference.laplace import GAIN_FROM_NOISE
from bayesmil.inference.log_likelihood import LogLikelihood
from bayesmil.inference.modes import best_mode
from bayesmil.inference.sampling.hamiltonian import coarse
from bayesmil.inference.screening import linear_model, linear_problem
from bayesmil.inference.starts import best_start
from bayesmil.models.model import Model
from bayesmil.models.parts import Normal
from bayesmil.models.poolings.focused import FOCUS, Focused
from bayesmil.models.poolings.noisy_or import NoisyOr
from bayesmil.models.priors.anchored import Anchored
from bayesmil.models.priors.described import rescaled
from bayesmil.models.priors.directions import bases_for, with_line
from bayesmil.models.priors.hierarchical import CLEAR_GAIN
from bayesmil.models.priors.shrinkage import ratio

_ANCHOR_INSTANCES, _OF_A_BAG = 1_000, 64
"""Dozens for each sub-category; and enough to hold a bag's witnesses."""
_LEAN = 3.0
"""In log evidence. A second basis is taken if a line on it beats the base rate by this, and is not
so far behind one on the first, which noisy-OR favours."""
_FOCUS_SD = 1.0
"""In logits. Left to itself a network lowers the focus, which averages its prior's noise away, and
then cannot tell a lesion from the rest of a positive bag."""
_CLEAR, _MOST_OF_IT = 2.5, 0.5
"""In posterior sds from zero; and as a share of the squared weights."""


def placed(model: Model[Anchored], data: Training, on_step: Callable[[], object]) -> Anchored:
    """The model's prior, for these bags."""
    assert data.shards is not None
    scaling, rng = model.predictor.scaling, np.random.default_rng(0)
    linear, plain = linear_problem(data.shards, data.y, NoisyOr())
    mode = best_start(linear, plain, on_step=on_step, **ROUGH)
    line = _line(mode) * np.append(ratio(data.shards.scaling.gain[0], scaling.gain[0]), 1)
    rows = data.sample.rows[data.sample.segments.sample(_ANCHOR_INSTANCES, rng)].astype(float)
    bases = [*bases_for(data, scaling.varies[0])]
    evidence = [each.log_evidence for each in _modes_along(bases, line, scaling, data)]
    base = linear.likelihood.baseline(data.y, data.weights) @ data.weights
    basis = bases[-1] if evidence[-1] > max(evidence[0] - _LEAN, base + _LEAN) else bases[0]
    needed = max(evidence) + CLEAR_GAIN + GAIN_FROM_NOISE * mode.covariance.determined.sum()
    if basis.shape[1] <= scaling.varies.sum() and mode.log_evidence > needed:
        basis = with_line(basis, line[:-1], rows)
    along, others = rows @ basis, {**model.prior.others}
    if FOCUS in others and data.bags.sizes.max() > 1:
        judge = linear_problem(data.shards, data.y, Focused(NoisyOr()))
        center = best_mode(*judge, on_step=on_step, **ROUGH).prior.others[FOCUS].mean
        # A line's low focus says only that the label follows the mean, which r = 1 gives too.
        others |= {FOCUS: Normal(round(float(center), 1), _FOCUS_SD)} if center > 0 else {}
    return replace(
        model.prior,
        layout=along_basis(model, basis).layout,
        others=rescaled(others, model.prior.given),
        basis=basis,
        anchors=model.prior.starts.prior(along[:, :-1], model.prior.count, rng),
        line=np.linalg.lstsq(along, rows @ line, rcond=1e-3)[0][:-1],
    )


def _line(mode: Mode) -> np.ndarray:
    """The weights and the intercept. If most of the line lies in weights that are clear, only they
    are kept: the others have fitted the labels' noise, which the network would take for signal."""
    at, theta = mode.prior.layout, mode.point.theta[0]
    variance = mode.prior.variance[1] * (1 - mode.covariance.determined[1])
    weights = theta[at["w"]]
    clear = weights * (weights**2 > _CLEAR**2 * variance[at["w"]])
    weights = clear if clear @ clear > _MOST_OF_IT * weights @ weights else weights
    return coarse(np.append(weights, theta[at["b"]]))


def along_basis(model: Model[Anchored], basis: np.ndarray) -> Model[Anchored]:
    """The same model, for blocks whose rows have been multiplied by the `basis`."""
    predictor: Any = model.predictor
    return replace(model, predictor=replace(predictor, scaling=_plain(predictor.scaling, basis)))


def _plain(scaling: Scaling, basis: np.ndarray) -> Scaling:
    ones = np.ones((1, basis.shape[1] - 1))
    return replace(scaling, center=0 * ones, gain=ones)


def _modes_along(
    bases: list[np.ndarray], line: np.ndarray, scaling: Scaling, data: Training
) -> Iterator[Mode]:
    """Linear MIRVM's on each. Large bags are cut down around what the `line` marks."""
    scaled = [basis[:, :-1] * np.sqrt(basis.shape[1] - 1) for basis in bases]
    parts = data.sources[0].map(_cut, line, scaled, per_bag=starts_for(len(data.y), 0))
    for basis, blocks in zip(bases, zip(*parts, strict=True), strict=True):
        model, source = (
            linear_model(_plain(scaling, basis), NoisyOr()),
            InMemory(Copied.joined(blocks)),
        )
        likelihood = LogLikelihood(model.function, model.likelihood, [source], data.labels)
        yield maximise_evidence(likelihood, model.prior, **ROUGH)


def _cut(
    block: Block, line: np.ndarray, bases: list[np.ndarray], starts: np.ndarray
) -> list[Copied]:
    few = by_rank(block, block.times(line[None]), _OF_A_BAG, starts)
    return [replace(few, rows=few.rows @ basis, design=few.design[:, :0]) for basis in bases]
