"""The directions along which SCC-MIL's sub-categories may look, found without the labels.

A few dozen labels reach only a few dozen directions. In all others a posterior keeps its prior's
random weights, which make the instances of one bag disagree. No pooling can then be sure of a bag,
and the fit explains the labels by a few chance instances. A point estimate has zeros there, and so
can do better. NUTS does not mend this: it is the prior's fault, and not the sampler's.

So the weights lie where bags differ from each other more than their instances do. With ``W`` the
covariance within bags, ``B`` that of the bags' means, and ``D = (W + ridge I)^(-1/2)``::

    directions = D @ (the leading eigenvectors of D (B + share W) D)

With few features they span them all, and only ``D`` is left. With a large ridge and share they are
nearly the principal components, which hold witnesses that are a main way in which instances differ.
Few bags also get a basis with small ones, which suits labels that the whole bag carries.
"""

from collections.abc import Iterator

import numpy as np
from sklearn.utils.extmath import randomized_svd

from bayesmil.data.blocks import Block
from bayesmil.data.training import Training

MOST_DIRECTIONS = 32
"""On the public sets, more mix worse and predict no better."""
_KINDS = (5.0, 1.0), (0.3, 0.02)
"""Each basis's ridge and share, beside variances of one."""
_WHITENED, _MOST_INSTANCES, _MOST_BAGS = 192, 2_000, 1_000
"""All weaker directions of ``W`` are treated like the last of the first."""
_NEGLIGIBLE = 1e-4
"""An sd, as a share of the greatest."""


def bases_for(data: Training, varies: np.ndarray) -> Iterator[np.ndarray]:
    """One or two, of shape (features + 1, directions + 1): ``[x, 1]`` to ``[coordinates, 1]``.

    The coordinates are zero for the average bag, and their variances add up to one.
    """
    rng, sample, width = np.random.default_rng(0), data.sample, len(varies)
    wanted = rng.permutation(len(data.y)) < _MOST_BAGS
    means = data.sources[0].sample(wanted, _means)[:width].T
    chosen = sample.segments.sample(_MOST_INSTANCES, rng)
    within = (sample.rows[chosen] - _means(sample).T[sample.segments.locate(chosen)[0]])[:, :width]
    within, center = within / np.sqrt(len(within)), means.mean(axis=0)
    between = (means - center) / np.sqrt(len(means))

    lengths, axes = _leading(within, _WHITENED)
    weakest = lengths[-1] if len(axes) == _WHITENED else 0
    # Directions that spanned all the bags' means would show each of them in a model's file.
    few = max(3 * len(means) // 4, 1) if varies.sum() > MOST_DIRECTIONS else MOST_DIRECTIONS
    most, ones = min(few, MOST_DIRECTIONS), np.eye(width + 1, 1, -width)
    for ridge, share in _KINDS[: 1 + (len(means) <= 2 * MOST_DIRECTIONS)]:
        rows = np.vstack([between, np.sqrt(share) * within])
        change = (np.sqrt((weakest**2 + ridge) / (lengths**2 + ridge)) - 1)[:, None] * axes
        leading = _leading(rows + rows @ axes.T @ change, most)[1]
        leading = leading if len(leading) else np.zeros((1, width))
        directions = ((leading + leading @ axes.T @ change) * varies).T
        directions /= np.linalg.norm(np.vstack([between, within]) @ directions) or 1
        yield np.hstack([np.vstack([directions, -center @ directions]), ones])


def with_line(basis: np.ndarray, weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """With one more direction, which has half of the variance over these `rows` of ``[x, 1]``."""
    logits = rows[:, :-1] @ weights
    line = np.append(weights, -logits.mean()) / logits.std()
    return np.column_stack([line / np.sqrt(2), basis[:, :-1] / np.sqrt(2), basis[:, -1]])


def _means(block: Block) -> np.ndarray:
    return np.asarray(block.sums(block.segments.shares)).T


def _leading(rows: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The singular values that are not negligible, and their right vectors."""
    _, lengths, axes = randomized_svd(rows, min(most, *rows.shape), n_iter=3, random_state=0)
    kept = lengths > _NEGLIGIBLE * max(lengths[0], _NEGLIGIBLE)
    return lengths[kept], axes[kept]
