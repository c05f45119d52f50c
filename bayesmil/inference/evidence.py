"""The search for the mode and the variances of greatest evidence, under a `Shrinkage` prior.

Each step makes one pass over the instances, for the bags' values and their Jacobian ``J``. All else
happens on that linearised model. The log-likelihood is not concave, so the step uses a
Gauss-Newton curvature ``J' diag(weights) J``, corrects it with the last few changes of the
gradient (as L-BFGS does), and is line-searched. The variances are updated whenever the mode is
within about one posterior standard deviation.

To spare passes over large data, the first steps can be bolder: the variances are solved for on the
linearised model at every step, a step may be longer than Newton's or even fall, and the search ends
sooner.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesmil.inference.focus_path import FocusPath
from bayesmil.inference.gaussian import Curvature
from bayesmil.inference.joint import JointCovariance
from bayesmil.inference.log_likelihood import LogLikelihood, Point
from bayesmil.models.priors import likeness as alike
from bayesmil.models.priors.fixed import Fixed
from bayesmil.models.priors.hierarchical import Hierarchical
from bayesmil.models.priors.shrinkage import Shrinkage, log_ratio

ROUGH: dict[str, Any] = {"tol": 1e-2, "max_iter": 50}
"""For a search that only has to rank candidates: to a tenth of a posterior sd."""
_UPDATES_PER_STEP, _BOLD_UPDATES = 3, 6
"""Updates need no pass, so several are made; but many would chase the linearised model."""
_SECANT_PAIRS = 5
"""Older changes of gradient describe a place that the search has left."""
_BOLD_STEPS = 40
"""A bold search that has not ended by then is going round in circles, and turns careful."""
_COARSER = 100
"""While bold, `tol` is up to this many times larger, as far as a tenth of a posterior sd."""
_PLATEAU = 4
"""The intercept and the bag-size term are determined at once. Near this, no weight is yet."""
_FALLS, _DEEPEST_FALL = 3, 30
"""Bold steps may fall this often, by this many times the gain that they promised."""
_LONGEST_STEP = 1.5
"""In Newton steps. At 2, a step on a quadratic gains nothing."""
_SUFFICIENT, _HALVINGS = 0.1, 25
"""A step must gain this share of what it promised (Armijo), or is halved to below rounding."""
_BETTER = 0.1
"""A smaller gain in log evidence is within the error of a rough search."""
_LONGEST_TURN = 0.5
"""Of a likeness, in one update."""
_ROUNDING = 1e-7
"""The relative error of a log posterior that comes from float32 products."""
_LARGEST_EXACT_HESSIAN = 300
"""Its cost grows with the instances times the square of the free parameters."""


@dataclass(frozen=True)
class Mode:
    """Where the search ended, the Gaussian around that point, and how the search went."""

    point: Point
    prior: Shrinkage
    covariance: JointCovariance
    log_evidence: float
    converged: bool
    evidence_path: np.ndarray
    precision_path: np.ndarray
    path: FocusPath | None = None
    """Where the mode would lie under another focus, if that is learned."""
    chances: np.ndarray | None = None
    """Of each of the likenesses in `GRID`, if it was chosen among those."""

    def likeness(self, rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
        """Draws from its approximate posterior, which the draws of the weights do not follow."""
        if self.chances is not None:
            return rng.choice(alike.GRID, (*shape, 1), p=self.chances)
        information = likeness_step(self.prior, self.point.u, self.covariance)[1]
        return rng.normal(self.prior.likeness, information**-0.5, (*shape, len(information)))

    @property
    def attrs(self) -> dict[str, float]:
        """For the root of `idata_`."""
        tails = {"tails": self.prior.tails} if isinstance(self.prior, Hierarchical) else {}
        return {"converged": int(self.converged), **tails}


def maximise_evidence(
    likelihood: LogLikelihood,
    prior: Shrinkage,
    start: np.ndarray | None = None,
    *,
    max_iter: int,
    tol: float,
    on_step: Callable[[], object] = lambda: None,
    spare_passes: bool = False,
) -> Mode:
    """Climb to a mode and the variances of greatest evidence, from `start` or the prior's mean.

    The search ends when the squared distance to the mode, in posterior standard deviations and per
    task, is below `tol`, and the variances have settled too. The log evidence is::

        log p(y | mode) - mode' V^-1 mode / 2 - log det(I + V H) / 2

    ``H`` is the Fisher information. Under a prior that prunes it is the exact Hessian, as in Raykar
    et al. (2008), which pruning makes cheap.
    """
    search = _Search(likelihood, prior, np.zeros_like(prior.variance) if start is None else start)
    search.bold_steps = _BOLD_STEPS * spare_passes
    if len(prior.likeness) > 1 and not prior.likeness.any():
        # Tasks that are drawn together before each has found its own weights may never find them.
        search.apart = True
        if search.run(max_iter, ROUGH["tol"], on_step):
            search.try_fresh_starts(max_iter)
        search.apart = False
    converged = search.run(max_iter, tol, on_step)
    ahead, determined = search.point.u + search.step, search.covariance.determined
    if converged and (widened := search.prior.widened_for_clear_features(ahead, determined)):
        search.prior = widened
        converged = search.run(max_iter, tol, on_step)
    if converged and len(prior.mean) > 1 and search.try_fresh_starts(max_iter):
        converged = search.run(max_iter, tol, on_step)

    point, prior = search.point, search.prior
    free = np.flatnonzero(prior.variance.any(axis=0))
    if prior.prunes and len(free) <= _LARGEST_EXACT_HESSIAN and not likelihood.function.unused:
        curvatures = likelihood.exact_curvatures(point, free)
    else:
        curvatures = likelihood.curvatures(point)
    covariance = JointCovariance(curvatures, prior)
    log_evidence = point.log_posterior(prior) - covariance.log_det / 2
    paths = np.array(search.evidence_path), np.array(search.precision_path)
    return Mode(point, prior, covariance, log_evidence, converged, *paths)


def likeness_step(
    prior: Shrinkage, u: np.ndarray, covariance: JointCovariance
) -> tuple[np.ndarray, np.ndarray]:
    """Newton's step in several tasks' `likeness`, from the mode `u`; and the curvature there.

    It climbs the log evidence plus the log prior. The curvature is that with all else held.
    """
    if len(prior.likeness) < 2:
        return np.empty(0), np.empty(0)
    rho, slopes = alike.loadings(prior.likeness), alike.loading_slopes(prior.likeness)
    pull, gamma = (u * prior.inverse_variance)[1:], covariance.determined[1:] @ prior.linked
    volume, information = covariance.by_loading(u)
    narrowing = rho / (1 - rho**2)
    slope = pull * prior.linked @ u[0] - volume + narrowing * (gamma - pull * u[1:] @ prior.linked)
    information = (information + 2 * gamma * narrowing**2) * slopes**2 + alike.LIKENESS.sd**-2
    step = (slope * slopes + alike.prior_slopes(prior.likeness)) / information
    return step.clip(-_LONGEST_TURN, _LONGEST_TURN), information


class _Search:
    """The state that is carried from step to step."""

    def __init__(self, likelihood: LogLikelihood, prior: Shrinkage, start: np.ndarray) -> None:
        self.likelihood, self.prior, self._n_tasks = likelihood, prior, len(prior.mean)
        self.point = likelihood.at(prior, start)
        self._secants: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=_SECANT_PAIRS)
        self._damping, self._last_move = 1.0, np.zeros(1)
        self.bold_steps, self._reach, self._falls_left = 0, 1.0, _FALLS
        self._tilt, self.apart = np.zeros_like(prior.variance), False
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
            plateau = _PLATEAU * self._n_tasks
            coarse = self.bold_steps and self.covariance.determined.sum() > plateau
            enough = np.median([tol, tol * _COARSER, ROUGH["tol"]]) if coarse else tol
            if self.distance < enough and change < 10 * enough:
                return True
            self.advance()
        return False

    def try_fresh_starts(self, max_iter: int) -> bool:
        """Refit each task from zero under the learned prior. Return whether any improved.

        A small task picks its mode before the others have taught it which features matter.
        """
        u, improved = self.point.u.copy(), False
        for t in range(self._n_tasks):
            alone = Fixed.of_task(self.prior, t, self.point.theta[t] - u[1 + t])
            current = np.array([0 * u[0], u[1 + t]])
            task = self.likelihood.of_task(t)
            searches = [_Search(task, alone, start) for start in (current, 0 * current)]
            for search in searches:
                search.run(max_iter, ROUGH["tol"])
            best = max(searches, key=lambda search: search.evidence_path[-1])
            if best.evidence_path[-1] > searches[0].evidence_path[-1] + _BETTER:
                u[1 + t], improved = best.point.u[1], True
        if improved:
            self.point = self.likelihood.at(self.prior, u)
            self._secants.clear()
        return improved

    def plan(self) -> float:
        """Update the variances and choose the next step. Return how far the variances moved."""
        curvatures = self.likelihood.curvatures(self.point, searching=True)
        self._solve(curvatures)
        if not (self.prior.learns or self.prior.spread.size or self.prior.likeness[1:].size):
            return 0.0
        change = np.inf
        for update in range(_BOLD_UPDATES if self.bold_steps else _UPDATES_PER_STEP):
            if (self.distance > 1 and not self.bold_steps) or (update and self._damping < 1):
                break
            determined = self.covariance.determined
            target = self.prior.updated(self.point.u + self.step, determined)
            move, information = likeness_step(self.prior, self.point.u + self.step, self.covariance)
            move *= not self.apart
            if not update:
                moves = np.append(log_ratio(target.variance, self.prior.variance), move)
                change = self._adapt(moves, np.append(determined, information))
            self.prior = self.prior.towards(target, self._damping)
            if move.size:
                self._reload(
                    replace(self.prior, likeness=self.prior.likeness + self._damping * move)
                )
            self._solve(curvatures)
        if self.point.u[self.prior.variance == 0].any():
            self.point = self.likelihood.at(self.prior, self.point.u * (self.prior.variance > 0))
            return np.inf
        return change

    def _reload(self, prior: Shrinkage) -> None:
        """Take up other loadings. The tasks' own offsets make up for them, which spares a pass."""

        def kept(u: np.ndarray) -> np.ndarray:
            return np.vstack([u[0], u[1:] + self.prior.offsets(u) - prior.offsets(u)])

        gradient = prior.slopes(self.point.gradient[1:])
        self.point = replace(self.point, u=kept(self.point.u), gradient=gradient)
        pairs = [(kept(step), prior.slopes(fall[1:])) for step, fall in self._secants]
        self.prior, self._secants = prior, deque(pairs, _SECANT_PAIRS)

    def _adapt(self, move: np.ndarray, weights: np.ndarray) -> float:
        """Damp the updates while they go back and forth. Return this one's squared size."""
        last, self._last_move = self._last_move, move
        size, last_size = weights @ move**2, (weights * last**2).sum()
        reversed_ = np.vdot(weights, move * last) < -0.5 * np.sqrt(size * last_size)
        self._damping = self._damping / 2 if reversed_ else min(1.0, 1.2 * self._damping)
        return float(size) / self._n_tasks

    def _solve(self, curvatures: Sequence[Curvature]) -> None:
        """The L-BFGS two-loop recursion, started from the Gauss-Newton covariance."""
        self.covariance = JointCovariance(curvatures, self.prior)
        precision, free = self.prior.inverse_variance, self.prior.variance > 0
        if self.likelihood.function.unused:
            self._tilt = self.likelihood.tilt(self.point, self.covariance.determined)
        gradient = self.point.gradient + self._tilt - precision * self.point.u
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
        self.distance = self._slope / self._n_tasks

    def advance(self) -> None:
        """Halve the step until it climbs. A NaN compares as a failure."""
        start = self.point
        height = start.log_posterior(self.prior)
        noise = _ROUNDING * (1 + abs(height))
        for length in self._reach * 0.5 ** np.arange(_HALVINGS):
            trial = self.likelihood.at(self.prior, start.u + length * self.step)
            gain = trial.log_posterior(self.prior) - height
            gain += length * float(np.vdot(self._tilt, self.step))
            if gain >= _SUFFICIENT * length * self._slope - noise or self._forgives(gain):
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
            gradient = self.point.gradient + self._tilt - self.prior.inverse_variance * self.point.u
            used = 1 - float(np.vdot(self.step, gradient)) / self._slope
            self._reach = float(np.clip(length / max(used, 1e-3), 1, _LONGEST_STEP))
