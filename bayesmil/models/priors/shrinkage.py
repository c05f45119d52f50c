"""What MIRVM's priors share: Gaussian weights, whose variances are learned.

On standardised features, weight k has the prior ``Normal(0, common * local_k)`` in every task. Each
kind of prior says what `local` and `common` are drawn from. Every parameter other than the weights
``w`` and the covariates' `Effects` has a fixed `Normal` prior.

Task t has the parameters ``theta_t = mean_t + loadings_t u_0 + u_t``, where the offset ``u_0`` is
shared by all tasks. If they have a `likeness`, it sets the loadings of the `linked` parameters: see
`bayesmil.models.priors.likeness`. Of any other, the tasks share the fixed part that is `pooled`.

Arrays over ``u`` have shape (1 + tasks, parameters): the shared row, then a row per task.
"""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any, ClassVar, Self

import numpy as np

from bayesmil.data.centred import columns
from bayesmil.data.training import Training
from bayesmil.models.layout import Labelled, Layout, Named
from bayesmil.models.maths import normal_log_density
from bayesmil.models.parts import Normal, Prior, Tensors
from bayesmil.models.priors import likeness as alike
from bayesmil.models.priors.described import Described, Scales, described, rescaled
from bayesmil.models.priors.effects import Effects

NU = 1.0
"""The shape of the common scale's Gamma prior."""
INTERCEPT_SD = 5.0
"""Two sds reach a probability of one in 20,000."""
SIZE_MEAN, SIZE_SD = -0.5, 0.5
"""The bag-size coefficient lies between plain noisy-OR (0) and indifference to size (-1)."""
SIZE_POOLING = 0.8
"""The share of that coefficient's prior variance that several tasks have in common."""
_LONGEST_MOVE = 2
"""In log variance. An update trusts a linearised model, which does not hold much further."""
PER_SD = "each weight, per standard deviation"
_SHOWN_AS = {"b": "intercept", "c": "bag_size_coef", "focus_logit": "focus"}


def linear_terms(neutral: np.ndarray, size_mean: float | None) -> dict[str, Normal]:
    """The priors of a linear predictor's ``b`` and ``c``. No `size_mean` leaves ``c`` out."""
    size = Normal(0.0, 0.0) if size_mean is None else Normal(size_mean, SIZE_SD, SIZE_POOLING)
    return {"b": Normal(neutral, INTERCEPT_SD), "c": size}


@dataclass(frozen=True)
class Shrinkage(Prior):
    """The current Gaussian prior over all tasks' parameters.

    Attributes
    ----------
    others : mapping
        The prior of each parameter but ``w`` and ``v``.
    mean : ndarray of shape (tasks, parameters)
    varies : boolean ndarray of shape (tasks, features)
        A feature that is constant within a task has no weight there.
    local : ndarray of shape (features,)
    common : float
    spread : ndarray
        That of `effects`.
    likeness : ndarray of shape (tasks,)
        Empty unless the tasks' weights are correlated.
    scales : mapping
        The user's, which `others` and `effects` already have.
    """

    layout: Layout
    others: Mapping[str, Normal]
    mean: np.ndarray
    varies: np.ndarray
    nu: float
    local: np.ndarray
    common: Any
    effects: Effects
    spread: np.ndarray
    likeness: np.ndarray
    scales: Scales

    learns: ClassVar[bool] = True
    prunes: ClassVar[bool] = False
    """Whether evidence updates take variances to zero."""
    varies_by_feature: ClassVar[bool] = False
    """Whether `local` has a proper prior, which gives the weights heavy tails."""
    widest: ClassVar[float] = np.inf
    """No weight's prior sd exceeds this: ``1 / widest^2`` is added to every precision."""

    @classmethod
    def initial(
        cls,
        layout: Layout,
        varies: np.ndarray,
        others: Mapping[str, Normal],
        effects: Effects | None = None,
        *,
        nu: float = NU,
        share_mean: bool = False,
        scales: Scales | None = None,
    ) -> Self:
        """The prior under which instance logits have unit variance, or less under `scales`."""
        others = rescaled(others, scales := scales or {})
        n_tasks, used = len(varies), varies.any(axis=0)
        mean = np.zeros((n_tasks, layout.size))
        for name, normal in others.items():
            mean[:, layout[name]] = np.atleast_1d(normal.mean)[:, None]
        likeness = np.zeros(n_tasks * (share_mean and n_tasks > 1))
        effects = effects or Effects()
        learned = 1.0 * used, np.float64(1), effects, effects.usual, likeness
        prior = cls(layout, others, mean, varies, nu, *learned, scales)
        return prior.scaled(min(1 / prior.n_used, scales.get("scale", 1) ** 2))

    def described(self) -> dict[str, Described]:
        """All but the covariates' effects."""
        found = self._described_weights() | described(self.others)
        if self.likeness.size:
            found["correlation"] = Described.normal(
                alike.LIKENESS, "each likeness behind it"
            )._replace(scale=None)
        return found

    @abstractmethod
    def _described_weights(self) -> dict[str, Described]: ...

    def with_normal(self, name: str, normal: Normal) -> Self:
        """The same, with another prior for one of the `others`."""
        mean = self.mean.copy()
        mean[:, self.layout[name]] = normal.mean
        return replace(self, others={**self.others, name: normal}, mean=mean)

    def scaled(self, factor: float) -> Self:
        """The same prior, with the variance of every weight multiplied by `factor`."""
        return replace(self, common=self.common * factor)

    @property
    def n_used(self) -> int:
        """The number of features that vary in some task, or one."""
        return max(int(self.varies.any(axis=0).sum()), 1)

    @cached_property
    def signed(self) -> np.ndarray:
        """Which parameters change their sign with the label."""
        signed = np.zeros(self.layout.size, bool)
        signed[self.layout["w"]] = signed[self.layout["b"]] = signed[self.terms] = True
        return signed

    @cached_property
    def linked(self) -> np.ndarray:
        """Which of them the `likeness` ties."""
        return self.signed & bool(self.likeness.size)

    @cached_property
    def loadings(self) -> np.ndarray:
        """Shape (tasks, parameters)."""
        loadings = np.ones_like(self.mean)
        if self.likeness.size:
            loadings[:, self.linked] = alike.loadings(self.likeness)[:, None]
        return loadings

    def offsets(self, u: np.ndarray) -> np.ndarray:
        """Each task's ``theta - mean``."""
        return self.from_shared(self.loadings * u[0]) + u[1:]

    def slopes(self, by_task: np.ndarray) -> np.ndarray:
        """From a gradient in ``theta`` to that in ``u``."""
        shared = self.in_shared(by_task, np.arange(self.layout.size))
        return np.vstack([(self.loadings * shared).sum(axis=0), by_task])

    def from_shared(self, shared: np.ndarray) -> np.ndarray:
        """The parameters that these values of ``u_0`` stand for."""
        return shared

    def in_shared(self, rows: Any, index: np.ndarray) -> np.ndarray:
        """The transpose of that: from slopes in the parameters to those in some of ``u_0``."""
        return columns(rows, index)

    @cached_property
    def unbounded_share(self) -> np.ndarray:
        """The share of each weight's prior precision that does not come from `widest`."""
        return 1 / (1 + self.common * self.local / self.widest**2)

    @cached_property
    def unlinked(self) -> np.ndarray:
        """The `variance` if there were no `likeness`."""
        variance = np.zeros((1 + len(self.mean), self.layout.size))
        variance[1:, self.layout["w"]] = self.varies / self.precision
        for name, (_, sd, pooled) in self.others.items():
            variance[0, self.layout[name]] = shared = sd**2 * pooled * (len(self.mean) > 1)
            variance[1:, self.layout[name]] = sd**2 - shared
        variance[1:, self.terms] = self.effects.variance(self.spread)
        return variance

    @cached_property
    def variance(self) -> np.ndarray:
        """The prior variance of every entry of ``u``."""
        return np.where(self.linked, self.unlinked[1] * self._shares, self.unlinked)

    @cached_property
    def _shares(self) -> np.ndarray:
        """Of a weight's variance, in each row of ``u``: shape (1 + tasks, 1)."""
        rho = alike.loadings(self.likeness) if self.likeness.size else np.zeros(len(self.mean))
        return np.r_[bool(self.likeness.size), 1 - rho**2][:, None]

    @property
    def terms(self) -> slice:
        """Where the covariates' effects lie, if there are any."""
        return self.layout["v"] if self.effects.sd else slice(0)

    @cached_property
    def inverse_variance(self) -> np.ndarray:
        """``1 / variance``, with zero for entries that are held at zero."""
        return ratio(1.0, self.variance)

    @property
    def precision(self) -> np.ndarray:
        """Raykar et al.'s alpha, per feature: infinite where it is pruned or constant."""
        with np.errstate(divide="ignore"):
            return 1 / (self.common * self.local * self.unbounded_share)

    def updated(self, u: np.ndarray, determined: np.ndarray) -> Self:
        """One fixed-point step towards the variances of greatest evidence.

        `u` is the posterior mode, and `determined` is ``gamma = 1 - Sigma_kk / variance_k``. The
        published update ``alpha = 1 / (w^2 + Sigma_kk)`` has the same fixed points as MacKay's
        ``alpha = gamma / w^2``, used here, but needs many times more rounds.
        """
        own, u = np.s_[:, self.terms], ratio(u, np.sqrt(self._shares))
        prior = self._updated_weights(u, determined) if self.learns else self
        return replace(prior, spread=self.effects.updated(u[own], determined[own]))

    def _updated_weights(self, u: np.ndarray, determined: np.ndarray) -> Self:
        w, determined = u[:, self.layout["w"]], determined[:, self.layout["w"]]
        squares, gamma = (w**2).sum(axis=0) / self.common, determined.sum(axis=0)
        local = self._updated_local(squares, determined * (share := self.unbounded_share))
        # The terms in ``1 - share`` come from the bound, which only very large weights reach.
        squares, scale = ratio(squares, share * local), self.scale_rate * np.sqrt(self.common)
        up, down = squares.sum() + gamma @ (1 - share), gamma.sum() + squares @ (1 - share)
        return replace(self, local=local, common=self.common * (up + self.nu) / (down + scale))

    def _updated_local(self, squares: np.ndarray, determined: np.ndarray) -> np.ndarray:
        """From each feature's summed ``u^2 / common``, and the weights' part of `determined`."""
        return self.local

    @cached_property
    def scale_rate(self) -> float:
        """The rate of the Gamma(nu) prior on ``sqrt(common)``."""
        return self.nu

    def widened_for_clear_features(self, u: np.ndarray, determined: np.ndarray) -> Self | None:
        """A jump that small updates would not make, if this prior has one and it gains evidence."""
        return None

    def with_learned_tails(self, u: np.ndarray, determined: np.ndarray) -> Self:
        """The same prior, unless it has tails to learn and the evidence prefers others."""
        return self

    def marginal(
        self, squares: np.ndarray, total: np.ndarray
    ) -> tuple[Callable[[], np.ndarray], np.ndarray | float, np.ndarray | float]:
        """The weights' log density with `local` integrated out, less the scales' logarithms.

        `squares` (draws, features) sums each feature's ``w^2 / common`` over the tasks, and `total`
        (draws,) is `common`. It comes with its slopes in ``-squares / 2`` and in ``log total``.
        """
        return lambda: squares.sum(axis=1) / -2, 1.0, 0.0

    def precision_given(
        self, squares: np.ndarray, total: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """A draw of what multiplies each feature's ``1 / common``, given the same."""
        return np.ones_like(squares)

    def towards(self, target: Self, fraction: float) -> Self:
        """Move part of the way to `target` in log variance."""

        def move(old: np.ndarray, new: np.ndarray) -> np.ndarray:
            change = log_ratio(new, old).clip(-_LONGEST_MOVE, _LONGEST_MOVE)
            return old * np.exp(fraction * change) * (new > 0)

        learned = ((prior.local, prior.common, prior.spread) for prior in (self, target))
        local, common, spread = map(move, *learned)
        return replace(self, local=local, common=common, spread=spread)

    @property
    def structure(self) -> Hashable:
        others = tuple((name, sd, pooled) for name, (_, sd, pooled) in self.others.items())
        return (
            type(self),
            self.nu,
            self.likeness.size,
            others,
            self.effects,
            self.scales.get("scale"),
        )

    def coords(self, data: Training) -> dict[str, Any]:
        pairs = combinations(data.coords.get("task", ()), 2)
        return {"pair": [f"{a}, {b}" for a, b in pairs]} if self.likeness.size > 1 else {}

    def graph_data(self, data: Training) -> Labelled:
        means = self.layout.split(self.mean)
        return {f"{name}_mean": ((), means[name].copy()) for name in self.others}

    def graph(self, given: Tensors, task_dims: tuple[str, ...]) -> Tensors:
        import pymc as pm
        import pytensor.tensor as pt

        def mixed(independent: Any) -> Any:
            return root @ independent if self.likeness.size else independent

        if count := self.likeness.size:
            rho = alike.loadings(pm.Normal("likeness", *alike.LIKENESS[:2], dims=task_dims))
            root = pt.linalg.cholesky(alike.correlations(rho, count))
        weights = given.get("prior_mean", 0) + mixed(self._graph_weights(given, task_dims))
        p = {"w": pm.Deterministic("w", weights, dims=(*task_dims, "feature"))}
        for name in self.others:
            center = given[f"{name}_mean"] if task_dims else given[f"{name}_mean"][0]
            shared_sd, own_sd = np.sqrt(self.unlinked[:2, self.layout[name].start])
            if shared_sd:
                center = pm.Normal(f"{name}_shared", center[0], shared_sd)
            dims = (*task_dims, *self.layout.dims[name]) or None
            if self.linked[self.layout[name].start]:
                offset = own_sd * mixed(pm.Normal(f"{name}_raw", dims=dims))
                p[name] = pm.Deterministic(name, center + offset, dims=dims)
            else:
                p[name] = pm.Normal(name, center, own_sd, dims=dims) if own_sd else 0 * center
        return p | ({"v": self.effects.graph(task_dims, mixed)} if self.effects.sd else {})

    @abstractmethod
    def _graph_weights(self, given: Tensors, task_dims: tuple[str, ...]) -> Any:
        """The weights less any given mean, from variables that are independent a priori."""

    @property
    def needed(self) -> tuple[str, ...]:
        free = (name for name, normal in self.others.items() if normal.sd)
        return "w", *free, *(["v"] if self.effects.sd else [])

    @property
    def left_out(self) -> tuple[str, ...]:
        return tuple(_SHOWN_AS.get(name, name) for name in self.others if name not in self.needed)

    def parameters(self, draws: Named) -> Named:
        return {**draws, "w": draws["w"] * self.varies}

    def hyperparameters(self, draws: Named) -> Labelled:
        """A precision is NaN if the draws, under a prior of the user's own, have none."""
        used, unknown = self.local > 0, np.full((1, 1, 1), np.nan)
        found: Labelled = {
            "precision": (("feature",), np.where(used, draws.get("precision", unknown), np.inf))
        }
        if "likeness" in draws:
            rho = alike.loadings(draws["likeness"].astype(np.float32))
            first, second = np.triu_indices(len(self.mean), 1)
            found["correlation"] = ("pair",), rho[..., first] * rho[..., second]
        return found | ({"scale": ((), draws["scale"])} if "scale" in draws else {})

    def borrowed(self, likeness: np.ndarray) -> np.ndarray:
        """How far each task's weights follow from what others taught, for draws of `likeness`."""
        return alike.explained(alike.loadings(likeness))

    def log_density(self, p: Named, draws: Named) -> Named:
        """Tasks that have a part in common are independent given their average."""
        densities = (
            {"correlation": alike.log_prior(draws["likeness"])} if "likeness" in draws else {}
        )
        on_top = [name for name in self.needed if not self.linked[self.layout[name].start]]
        if "v" in on_top:
            densities["covariate_effect"] = self.effects.log_density(p["v"])
        for name in (name for name in self.others if name in on_top):
            shared, own = self.variance[:2, self.layout[name].start]
            offsets = p[name] - self.layout.split(self.mean)[name]
            average, n_tasks = offsets.mean(axis=2), len(self.mean)
            densities[_SHOWN_AS.get(name, name)] = (
                normal_log_density(offsets, 0, np.sqrt(own))
                + normal_log_density(average, 0, np.sqrt(own / n_tasks + shared))
                - normal_log_density(average, 0, np.sqrt(own / n_tasks))
            )
        return densities


def log_ratio(new: np.ndarray, old: np.ndarray) -> np.ndarray:
    """``log(new / old)``, or zero where either is zero."""
    quotient = ratio(new, old)
    return np.log(quotient, out=np.zeros_like(quotient), where=quotient > 0)


def ratio(top: np.ndarray | float, bottom: np.ndarray) -> np.ndarray:
    """``top / bottom``, or zero where `bottom` is zero."""
    out = np.zeros(np.broadcast_shapes(np.shape(top), bottom.shape))
    return np.divide(top, bottom, out=out, where=bottom > 0)
