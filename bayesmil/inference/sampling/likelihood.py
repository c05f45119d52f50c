"""The log-likelihood of a linear predictor, laid out for many thousands of passes.

An instance's logit is one product of its task's parameters with its features, a one, its bag's log
size and its covariates. All tasks' instances are then pooled at once.
"""

import operator
from collections.abc import Callable
from itertools import chain, compress
from typing import Any

import numpy as np

from bayesmil.data.blocks import Copied
from bayesmil.data.centred import Centred, side_by_side
from bayesmil.data.in_place import LEAST_SLOPE
from bayesmil.data.labels import Labels
from bayesmil.data.segments import Segments
from bayesmil.inference.log_likelihood import LogLikelihood
from bayesmil.models.layout import Layout

_SPARSE_COST, _MOST_FILLED = 100, 25_000_000
"""A stored value of a sparse matrix costs as much as this many dense ones. So it is filled in, up
to this many cells."""
_WORTH_COMPILING = 60_000
"""In values. It takes two seconds, once in a process."""

type Evaluated = tuple[np.ndarray, np.ndarray, Callable[[], np.ndarray]]
"""The bags' values, task after task; the gradient; and what gives the log-likelihood itself."""


class Held:
    """Takes parameters of shape (chains, tasks, parameters)."""

    def __init__(self, of: LogLikelihood) -> None:
        blocks, self._of = [source.whole for source in of.sources], of
        function, layout = of.function, of.function.layout
        self._pooling = function.pooling
        self._first_own = layout.size - Layout(function.unused).size
        self._pooled = {name: layout[name].start for name in self._pooling.dims}
        columns = np.arange(self._first_own - len(self._pooled))
        designs = {id(block): _Design(block, columns) for block in blocks}
        self._designs = [designs[id(block)] for block in blocks]
        self._ends = np.cumsum([0, *(block.segments.offsets[-1] for block in blocks)]).tolist()
        self._segments = Segments.joined([block.segments for block in blocks])
        self._tasks = Segments(np.array([*map(len, of.labels)]))
        ends = self._tasks.offsets.tolist()
        self._labels = [*zip(map(slice, ends, ends[1:]), of.labels, strict=True)]
        if not function.unused:  # Then one call serves all tasks.
            columns_of = zip(*((own.y, own.weights, own.groups) for own in of.labels), strict=True)
            self._labels = [(slice(None), Labels(*map(np.concatenate, columns_of)))]

    def __call__(self, theta: np.ndarray) -> Evaluated:
        own = {
            name: self._tasks.spread(theta[..., k]) if self._designs[1:] else theta[:, 0, k]
            for name, k in self._pooled.items()
        }
        logits = [design.times(theta[:, task]) for task, design in enumerate(self._designs)]
        pooled = self._pooling.pool(
            np.hstack(logits) if logits[1:] else logits[0], self._segments, own
        )
        values = pooled.values + self._segments.corrections
        joints = [
            self._of.given(theta[:, task]).joint(values[:, bags], labels)
            for task, (bags, labels) in enumerate(self._labels)
        ]
        score = np.hstack([joint.score for joint in joints]) if joints[1:] else joints[0].score
        slopes = self._segments.spread(score.astype(np.float32))
        slopes *= pooled.slopes
        slopes += LEAST_SLOPE
        gradient = np.zeros(theta.shape)
        for task, design in enumerate(self._designs):
            gradient[:, task, design.columns] = design.total(
                slopes[:, slice(*self._ends[task : task + 2])]
            )
        for name, slope in pooled.own.items():
            gradient[..., self._pooled[name]] = self._tasks.sum(score * slope)
        for task, joint in enumerate(joints):
            gradient[:, task, self._first_own :] = joint.own
        return values, gradient, lambda: np.sum([joint.total() for joint in joints], axis=0)


class _Design:
    """One task's matrix (parameters, instances), in float32 and without its rows of zeros.

    `columns` are the parameters that are left. A very sparse or large sparse matrix stays as it is.
    """

    def __init__(self, block: Copied, columns: np.ndarray) -> None:
        rows: Any = block.rows
        by_bag = block.segments.spread(block.by_bag)
        self._products: Any = operator.matmul, lambda few, matrix: few @ matrix.T
        if isinstance(rows, Centred) and (
            np.prod(rows.shape) > min(_SPARSE_COST * rows.values.nnz, _MOST_FILLED)
        ):
            self.columns, self._matrix = columns, side_by_side([rows, by_bag.T]).T
            return
        rows = rows if isinstance(rows, np.ndarray) else block.columns(np.arange(block.n_features))
        used = np.append(rows.any(axis=0), by_bag.any(axis=1))
        self.columns = columns[used]
        self._matrix = np.zeros((-(-used.sum() // 4) * 4, len(rows)), np.float32)
        for own, row in zip(self._matrix, compress(chain(rows.T, by_bag), used), strict=False):
            own[:] = row
        if self._matrix.size >= _WORTH_COMPILING:
            from bayesmil.inference.sampling.products import times, times_transposed

            self._products = times, times_transposed

    def times(self, theta: np.ndarray) -> np.ndarray:
        few = _padded(theta.take(self.columns, axis=1), self._matrix.shape[0])
        return self._products[0](few, self._matrix)[: len(theta)]

    def total(self, slopes: np.ndarray) -> np.ndarray:
        few = _padded(slopes, slopes.shape[1])
        return self._products[1](few, self._matrix)[: len(slopes), : len(self.columns)]


def _padded(rows: np.ndarray, width: int) -> np.ndarray:
    """In float32, with zeros up to this `width`, and to a multiple of four rows."""
    if (shape := (-(-len(rows) // 4) * 4, width)) == rows.shape:
        return np.ascontiguousarray(rows, np.float32)
    padded = np.zeros(shape, np.float32)
    padded[: len(rows), : rows.shape[1]] = rows
    return padded
