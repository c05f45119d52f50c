"""MIRVM's Laplace fit: Newton steps on the weights, evidence updates on their variances.

Each step makes one pass over the instances, for the bag logits and their Jacobian ``J``. All else
happens on that linearised model. The log-likelihood is not concave, so the step uses a
Gauss-Newton curvature ``J' diag(weights) J``, corrects it with the last few changes of the
gradient (as L-BFGS does), and is line-searched. The variances are updated whenever the mode is
within about one posterior standard deviation.

When passes are dear, the first steps are bolder: the variances are solved for on the linearised
model at every step, a step may be longer than Newton's or even fall, and the search ends sooner.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from bayesmil.inference.gaussian import Curvature
from bayesmil.inference.joint import JointCovariance
from bayesmil.models import noisy_or
from bayesmil.models.priors import Prior, log_ratio

_UPDATES_PER_STEP = 3
_SECANT_PAIRS = 5
_ROUGH = 1e-2
_BOLD_STEPS, _BOLD_UPDATES, _COARSER = 40, 6, 100
_PLATEAU = 4
_FALLS, _DEEPEST_FALL, _LONGEST_STEP = 3, 30, 1.5
_HALVINGS = 25
_ROUNDING = 1e-7
"""The relative error of a log posterior that comes from float32 products."""
_LARGEST_EXACT_HESSIAN = 300


@dataclass(frozen=True)
class Task:
    """One task's instances, and its bag labels as 0 and 1."""

    design: noisy_or.BagSums
    y: np.ndarray


@dataclass(frozen=True)
class Point:
    """The linearised likelihood at the offsets `u`; `theta` has shape (tasks, parameters)."""

    u: np.ndarray
    theta: np.ndarray
    logits: list[np.ndarray]
    jacobians: list[np.ndarray]
    log_likelihood: float
    gradient: np.ndarray

    def log_posterior(self, prior: Prior) -> float:
        return self.log_likelihood - 0.5 * float(np.vdot(self.u**2, prior.inverse_variance))

    def curvatures(self, weights: Sequence[np.ndarray]) -> list[Curvature]:
        pairs = zip(self.jacobians, weights, strict=True)
        return [Curvature(jacobian * np.sqrt(w)[:, None]) for jacobian, w in pairs]


@dataclass(frozen=True)
class LaplaceFit:
    """The mode, the Gaussian around it, and how the search went."""

    mode: Point
    prior: Prior
    covariance: JointCovariance
    log_evidence: float
    converged: bool
    evidence_path: np.ndarray
    precision_path: np.ndarray


def fit_laplace(
    tasks: Sequence[Task],
    prior: Prior,
    *,
    max_iter: int,
    tol: float,
    on_step: Callable[[], object] = lambda: None,
    dear_passes: bool = False,
) -> LaplaceFit:
    """Find the mode and the variances of greatest evidence.

    The search ends when the squared distance to the mode, in posterior standard deviations and per
    task, is below `tol`, and the variances have settled too. The log evidence is::

        log p(y | mode) - mode' V^-1 mode / 2 - log det(I + V H) / 2
    """
    search = _Search(tasks, prior, np.zeros_like(prior.variance))
    if dear_passes:
        search.bold_steps = _BOLD_STEPS
    converged = search.run(max_iter, tol, on_step)
    if converged and (
        freed := search.prior.freed(search.point.u + search.step, search.covariance.determined)
    ):
        search.prior = freed
        converged = search.run(max_iter, tol, on_step)
    if converged and len(tasks) > 1 and search.try_fresh_starts(max_iter):
        converged = search.run(max_iter, tol, on_step)
    mode, prior = search.point, search.prior
    covariance = JointCovariance(_final_curvatures(tasks, mode, prior), prior.variance)
    log_evidence = mode.log_posterior(prior) - covariance.log_det / 2
    paths = np.array(search.evidence_path), np.array(search.precision_path)
    return LaplaceFit(mode, prior, covariance, log_evidence, converged, *paths)


def evaluate(tasks: Sequence[Task], prior: Prior, u: np.ndarray) -> Point:
    """One pass over every task's instances."""
    theta = prior.mean + u[0] + u[1:]
    logits, jacobians, gradients, total = [], [], [], 0.0
    for task, parameters in zip(tasks, theta, strict=True):
        logit, jacobian = task.design.linearise(parameters)
        logits.append(logit)
        jacobians.append(jacobian)
        gradients.append((task.y - expit(logit)) @ jacobian)
        total += noisy_or.log_likelihood(logit, task.y).sum()
    return Point(u, theta, logits, jacobians, total, np.array([sum(gradients), *gradients]))


class _Search:
    """The state that is carried from step to step."""

    def __init__(self, tasks: Sequence[Task], prior: Prior, start: np.ndarray) -> None:
        self.tasks, self.prior = tasks, prior
        self.point = evaluate(tasks, prior, start)
        self._secants: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=_SECANT_PAIRS)
        self._damping, self._last_move = 1.0, np.zeros_like(prior.variance)
        self.bold_steps, self._reach, self._falls_left = 0, 1.0, _FALLS
        self.evidence_path: list[float] = []
        self.precision_path: list[np.ndarray] = []

    def run(self, max_iter: int, tol: float, on_step: Callable[[], object] = lambda: None) -> bool:
        """Step until the mode and the variances settle. Return whether they did."""
        for _ in range(max_iter):
            change = self.plan()
            self.evidence_path.append(
                self.point.log_posterior(self.prior) - self.covariance.log_det / 2
            )
            self.precision_path.append(self.prior.precision)
            on_step()
            # While the data determine next to nothing, small steps may mean a plateau, not the top.
            plateau = _PLATEAU * len(self.tasks)
            coarse = self.bold_steps and self.covariance.determined.sum() > plateau
            enough = tol * _COARSER if coarse else tol
            if self.distance < enough and change < 10 * enough:
                return True
            self.advance()
        return False

    def try_fresh_starts(self, max_iter: int) -> bool:
        """Refit each task from zero under the learned prior. Return whether any improved.

        A small task picks its mode before the others have taught it which features matter.
        """
        u, improved = self.point.u.copy(), False
        for t, task in enumerate(self.tasks):
            alone, current = self.prior.of_task(t, u[0]), np.array([0 * u[0], u[1 + t]])
            searches = [_Search([task], alone, start) for start in (current, 0 * current)]
            for search in searches:
                search.run(max_iter, _ROUGH)
            best = max(searches, key=lambda search: search.evidence_path[-1])
            if best.evidence_path[-1] > searches[0].evidence_path[-1] + 0.1:
                u[1 + t], improved = best.point.u[1], True
        if improved:
            self.point = evaluate(self.tasks, self.prior, u)
            self._secants.clear()
        return improved

    def plan(self) -> float:
        """Update the variances and choose the next step. Return how far the variances moved."""
        pairs = zip(self.point.logits, self.tasks, strict=True)
        curvatures = self.point.curvatures([noisy_or.search_weights(z, t.y) for z, t in pairs])
        self._solve(curvatures)
        if self.prior.kind == "fixed":
            return 0.0
        change = np.inf
        for update in range(_BOLD_UPDATES if self.bold_steps else _UPDATES_PER_STEP):
            if (self.distance > 1 and not self.bold_steps) or (update and self._damping < 1):
                break
            determined = self.covariance.determined
            target = self.prior.updated(self.point.u + self.step, determined)
            if not update:
                change = self._adapt(log_ratio(target.variance, self.prior.variance), determined)
            self.prior = self.prior.towards(target, self._damping)
            self._solve(curvatures)
        if self.point.u[self.prior.variance == 0].any():
            self.point = evaluate(self.tasks, self.prior, self.point.u * (self.prior.variance > 0))
            return np.inf
        return change

    def _adapt(self, move: np.ndarray, weights: np.ndarray) -> float:
        """Damp the updates while they go back and forth. Return this one's squared size."""
        last, self._last_move = self._last_move, move
        size, last_size = np.vdot(weights, move**2), np.vdot(weights, last**2)
        reversed_ = np.vdot(weights, move * last) < -0.5 * np.sqrt(size * last_size)
        self._damping = self._damping / 2 if reversed_ else min(1.0, 1.2 * self._damping)
        return float(size) / len(self.tasks)

    def _solve(self, curvatures: Sequence[Curvature]) -> None:
        """The L-BFGS two-loop recursion, started from the Gauss-Newton covariance."""
        self.covariance = JointCovariance(curvatures, self.prior.variance)
        precision, free = self.prior.inverse_variance, self.prior.variance > 0
        gradient = self.point.gradient - precision * self.point.u
        secants = [(s * free, (fall + precision * s) * free) for s, fall in self._secants]
        secants = [(s, fall) for s, fall in secants if np.vdot(s, fall) > 1e-12]
        residual, shares = gradient, []
        for s, fall in reversed(secants):
            shares.append(np.vdot(s, residual) / np.vdot(s, fall))
            residual = residual - shares[-1] * fall
        self.step = self.covariance.times(residual)
        for (s, fall), share in zip(secants, reversed(shares), strict=True):
            self.step += s * (share - np.vdot(fall, self.step) / np.vdot(s, fall))
        self._slope = float(np.vdot(self.step, gradient))
        self.distance = self._slope / len(self.tasks)

    def advance(self) -> None:
        """Halve the step until it climbs. A NaN compares as a failure."""
        start = self.point
        height = start.log_posterior(self.prior)
        noise = _ROUNDING * (1 + abs(height))
        for length in self._reach * 0.5 ** np.arange(_HALVINGS):
            trial = evaluate(self.tasks, self.prior, start.u + length * self.step)
            gain = trial.log_posterior(self.prior) - height
            if gain >= 0.1 * length * self._slope - noise or self._forgives(gain):
                self.point = trial
                self._learn_from(start, length)
                return
        self._secants.clear()

    def _forgives(self, gain: float) -> bool:
        """While bold, keep a few steps that fall.

        Larger weights raise every bag's logit, which the linearised model does not see. The next
        step mends that through the intercept, for fewer passes than halving this one would take.
        """
        if not (self.bold_steps and self._falls_left and self.distance > 1):
            return False
        forgiven = gain > -_DEEPEST_FALL * self._slope
        self._falls_left -= forgiven
        return forgiven

    def _learn_from(self, start: Point, length: float) -> None:
        """Keep the change of gradient; while bold, how much further the step could have gone."""
        self._reach = 1.0
        if not self.bold_steps:
            self._secants.append((self.point.u - start.u, start.gradient - self.point.gradient))
            return
        self.bold_steps -= 1
        if self.distance > 1:
            gradient = self.point.gradient - self.prior.inverse_variance * self.point.u
            used = 1 - float(np.vdot(self.step, gradient)) / self._slope
            self._reach = float(np.clip(length / max(used, 1e-3), 1, _LONGEST_STEP))


def _final_curvatures(tasks: Sequence[Task], mode: Point, prior: Prior) -> list[Curvature]:
    """The Fisher information; under "ard" the talk's exact Hessian, which pruning makes cheap."""
    free = np.flatnonzero(prior.variance.any(axis=0))
    if prior.kind != "ard" or len(free) > _LARGEST_EXACT_HESSIAN:
        return mode.curvatures([noisy_or.fisher_weights(logits) for logits in mode.logits])
    curvatures = []
    for task, theta in zip(tasks, mode.theta, strict=True):
        information = noisy_or.observed_information(task.design, theta, task.y, free)
        values, vectors = np.linalg.eigh(information)
        root = np.zeros((len(free), len(theta)))
        root[:, free] = (vectors * np.sqrt(values.clip(0))).T
        curvatures.append(Curvature(root))
    return curvatures
