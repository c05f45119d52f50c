"""Instances as annotations calibrate them, on top of any posterior. For each draw::

    P(instance j of bag i is positive) = P_i q_ij,    q_ij = sigmoid(a z_ij + b + v'x_ij + u)

``P_i`` is the posterior's own draw of the bag's probability, so ``q_ij`` is the instance's
probability if its bag is positive. ``z`` is `scores`, and ``u`` the unknown effect of a new bag.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit, logit

from bayesmil.bags import Bags
from bayesmil.data.access import cut, stack
from bayesmil.data.segments import Segments
from bayesmil.data.tasks import Tasks
from bayesmil.inference.blockwise import block_size, blockwise
from bayesmil.inference.posteriors.draws import Level, Posterior
from bayesmil.models.maths import LEAST_PROBA

_SUREST = 1 - 1e-4
"""The only instance of a positive bag is certain, and must not dominate the regression."""


def scores(posterior: Posterior, bags: Bags) -> np.ndarray:
    """``logit(p_ij / (1 - prod_j (1 - p_ij)))`` of the mean probabilities, shape (instances,).

    That is the instance's logit, given that its bag holds a positive one. With it, the prior mean
    (a = 1, and all else 0) gives a noisy-OR model's own probabilities back.

    It is not smoothed. Smoothed scores order a bag's instances so well that ``a`` grows, and
    magnifies how the bags' levels differ, which leaves a new bag's share all but unknown.
    """
    (bags := bags[:]).boxes = None
    mean = blockwise(bags, posterior, lambda block: posterior.proba(block, "instance"), "instance")
    mean, segments = mean.clip(LEAST_PROBA, 1 - LEAST_PROBA), Segments(bags.sizes)
    any_positive = -np.expm1(segments.sum(np.log1p(-mean)))
    return logit((mean / segments.spread(any_positive)).clip(max=_SUREST))


@dataclass(frozen=True)
class Calibration:
    """Draws of the calibration, paired in order with the posterior's.

    A draw has one value of ``u`` for all bags, so that no prediction depends on the bags beside it.
    Each bag's draws are then right, but those of two bags are more alike than their effects are.

    Attributes
    ----------
    n_bags : ndarray of shape (task,)
        How many positive bags taught it. A task with none is not calibrated.
    slope, intercept : ndarray of shape (task, draw)
        ``a`` and ``b + u``.
    coef : ndarray of shape (task, draw, feature)
        ``v``, in the user's units.
    """

    tasks: Tasks
    n_bags: np.ndarray
    slope: np.ndarray
    intercept: np.ndarray
    coef: np.ndarray

    @property
    def count(self) -> int:
        """As many draws as the posterior has, unless that is a point estimate."""
        return self.slope.shape[1]


@dataclass(frozen=True)
class Calibrated:
    """Predictions of a posterior and its calibration, made block by block."""

    posterior: Posterior
    calibration: Calibration
    progress: bool

    @property
    def shape(self) -> tuple[int, int]:
        """(chains, draws) of the instances' probabilities."""
        return self.posterior.shape[0], self.calibration.count // self.posterior.shape[0]

    def instances(
        self,
        bags: Bags,
        of_draws: Callable[[np.ndarray], np.ndarray],
        plain: Callable[[Bags], np.ndarray],
    ) -> np.ndarray:
        """Apply `of_draws` to probabilities of shape (draws, instances), and join the results.

        `plain` predicts a block of a task that is not calibrated.
        """

        def predict(task: int, block: Bags) -> np.ndarray:
            of_bag, owner = self._of_bag(block), np.repeat(np.arange(len(block)), block.sizes)
            parts = [of_draws(q * of_bag[:, owner[rows]]) for rows, q in self._given(block, task)]
            return np.concatenate(parts, axis=-1)

        return self._by_task(bags, "instance", predict, plain)

    def shares(self, bags: Bags, tails: tuple[float, float]) -> np.ndarray:
        """The mean and the two bounds of the share of positive instances, shape (3, bags).

        In each draw the share is 0 with probability ``1 - P_i``, and otherwise the mean of labels
        drawn from ``Bernoulli(q_ij)``. Its mean is that of the bag's instance probabilities.
        """

        def predict(task: int, block: Bags) -> np.ndarray:
            of_bag = self._of_bag(block)
            expected, counts = np.zeros((2, self.calibration.count, len(block)))
            # Every bag has a stream to itself, read instance by instance, however it is cut.
            streams = [np.random.default_rng(0) for _ in range(len(block))]
            for _, given in self._given(block, task):
                parts = np.split(given, np.cumsum(block.sizes)[:-1], axis=1)
                for k, (q, stream) in enumerate(zip(parts, streams, strict=True)):
                    expected[:, k] += q.sum(axis=1)
                    counts[:, k] += (stream.random(q.T.shape) < q.T).sum(axis=0)
            values = np.vstack([np.zeros(len(block)), counts])
            chances = np.broadcast_to(of_bag, counts.shape)
            weights = np.vstack([(1 - chances).sum(axis=0), chances])
            bounds = np.quantile(values, tails, axis=0, weights=weights, method="inverted_cdf")
            return np.vstack([(of_bag * expected).mean(axis=0), bounds]) / block.sizes

        return self._by_task(bags, "bag", predict)

    def _of_bag(self, block: Bags) -> np.ndarray:
        """``P``, shape (the posterior's draws, bags)."""
        return expit(self.posterior.logits(block, "bag"))

    def _given(self, block: Bags, task: int) -> Iterator[tuple[slice, np.ndarray]]:
        """``q`` of several whole bags, or of one bag piece by piece; and whose rows those are."""
        c, z, start = self.calibration, scores(self.posterior, block), 0
        most = block_size(block, c.count)
        for piece in cut(block, most) if block.sizes[0] > most else [block]:
            rows = slice(start, start := start + int(piece.sizes.sum()))
            logits = c.coef[task] @ stack(piece).T + c.intercept[task, :, None]
            logits += c.slope[task, :, None] * z[rows]
            yield rows, expit(logits, out=logits)

    def _by_task(
        self,
        bags: Bags,
        level: Level,
        predict: Callable[[int, Bags], np.ndarray],
        plain: Any = None,
    ) -> np.ndarray:
        task_of_bag, parts = self.calibration.tasks.index(bags), []
        for task in np.unique(task_of_bag):
            walk = partial(blockwise, bags[task_of_bag == task], self, progress=self.progress)
            known = self.calibration.n_bags[task]
            parts.append(walk(partial(predict, task), "bag") if known else walk(plain, level))
        if len(parts) == 1:
            return parts[0]
        owner = task_of_bag if level == "bag" else Segments(bags.sizes).spread(task_of_bag)
        return np.concatenate(parts, axis=-1)[..., np.argsort(np.argsort(owner, kind="stable"))]
