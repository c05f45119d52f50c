"""What MIRVM's priors share: Gaussian weights, whose variances are learned.

Task t has the parameters ``theta_t = mean_t + u_0 + u_t``. The offset ``u_0`` is shared by all
tasks; its weights are zero unless the mean is shared. On standardised features the weights' parts
are::

    u_0k ~ Normal(0, common_0 * local_k),        u_tk ~ Normal(0, common_1 * local_k)

Each kind of prior says what `local` and `common` are drawn from. Every parameter other than the
weights ``w`` and the covariates' `Effects` has a fixed `Normal` prior.

Arrays over ``u`` have shape (1 + tasks, parameters): the shared row, then a row per task.
"""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from bayesmil.data.training import Training
from bayesmil.models.layout import Labelled, Layout, Named
from bayesmil.models.maths import normal_log_density
from bayesmil.models.parts import Normal, Prior, Tensors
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
    common : ndarray of shape (2,)
    spread : ndarray
        That of `effects`.
    """

    layout: Layout
    others: Mapping[str, Normal]
    mean: np.ndarray
    varies: np.ndarray
    nu: float
    local: np.ndarray
    common: np.ndarray
    effects: Effects
    spread: np.ndarray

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
    ) -> Self:
        """The prior under which instance logits have unit variance."""
        n_tasks, used = len(varies), varies.any(axis=0)
        mean = np.zeros((n_tasks, layout.size))
        for name, normal in others.items():
            mean[:, layout[name]] = np.atleast_1d(normal.mean)[:, None]
        common = np.array([float(share_mean and n_tasks > 1), 1.0])
        effects = effects or Effects()
        prior = cls(layout, others, mean, varies, nu, 1.0 * used, common, effects, effects.usual)
        return prior.scaled(1 / prior.n_used)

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
    def shares_mean(self) -> bool:
        return bool(self.common[0])

    @cached_property
    def unbounded_share(self) -> np.ndarray:
        """The share of each weight's prior precision that does not come from `widest`."""
        return 1 / (1 + self.common.sum() * self.local / self.widest**2)

    @cached_property
    def variance(self) -> np.ndarray:
        """The prior variance of every entry of ``u``."""
        variance = np.zeros((1 + len(self.mean), self.layout.size))
        local = self.local * self.unbounded_share
        variance[0, self.layout["w"]] = self.common[0] * local
        variance[1:, self.layout["w"]] = self.common[1] * local * self.varies
        for name, (_, sd, pooled) in self.others.items():
            variance[0, self.layout[name]] = shared = sd**2 * pooled * (len(self.mean) > 1)
            variance[1:, self.layout[name]] = sd**2 - shared
        variance[1:, self.terms] = self.effects.variance(self.spread)
        return variance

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
            return 1 / (self.common[1] * self.local * self.unbounded_share)

    def updated(self, u: np.ndarray, determined: np.ndarray) -> Self:
        """One fixed-point step towards the variances of greatest evidence.

        `u` is the posterior mode, and `determined` is ``gamma = 1 - Sigma_kk / variance_k``. The
        published update ``alpha = 1 / (w^2 + Sigma_kk)`` has the same fixed points as MacKay's
        ``alpha = gamma / w^2``, used here, but needs many times more rounds.
        """
        own = np.s_[1:, self.terms]
        prior = self._updated_weights(u, determined) if self.learns else self
        return replace(prior, spread=self.effects.updated(u[own], determined[own]))

    def _updated_weights(self, u: np.ndarray, determined: np.ndarray) -> Self:
        w, determined = u[:, self.layout["w"]], determined[:, self.layout["w"]]
        squares = np.stack([w[0] ** 2, (w[1:] ** 2).sum(axis=0)])
        gamma = np.stack([determined[0], determined[1:].sum(axis=0)])
        spread, share = ratio(1.0, self.common) @ squares, self.unbounded_share
        local = self._updated_local(spread, determined * share)
        # The bound depends on both scales, which adds a term that only very large weights reach.
        pull = np.outer(self.common / self.common.sum(), 1 - share)
        bounded = ratio(pull, share * local) @ spread, pull @ gamma.sum(axis=0)
        common = ratio(
            ratio(squares, share * local).sum(axis=1) + self.common * (self.nu + bounded[1]),
            gamma.sum(axis=1) + self.scale_rate * np.sqrt(self.common) + bounded[0],
        )
        return replace(self, local=local, common=common)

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
        (draws,) sums `common`. It comes with its slopes in ``-squares / 2`` and in ``log total``.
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
        return type(self), self.nu, self.shares_mean, others, self.effects

    def graph_data(self, data: Training) -> Labelled:
        means = self.layout.split(self.mean)
        return {f"{name}_mean": ((), means[name].copy()) for name in self.others}

    def graph(self, given: Tensors, task_dims: tuple[str, ...]) -> Tensors:
        import pymc as pm

        weights = self._graph_weights(given, task_dims)
        p = {"w": pm.Deterministic("w", weights, dims=(*task_dims, "feature"))}
        for name in self.others:
            center = given[f"{name}_mean"] if task_dims else given[f"{name}_mean"][0]
            shared_sd, own_sd = np.sqrt(self.variance[:2, self.layout[name].start])
            if shared_sd:
                center = pm.Normal(f"{name}_shared", center[0], shared_sd)
            dims = (*task_dims, *self.layout.dims[name]) or None
            p[name] = pm.Normal(name, center, own_sd, dims=dims) if own_sd else 0 * center
        return p | ({"v": self.effects.graph(task_dims)} if self.effects.sd else {})

    @abstractmethod
    def _graph_weights(self, given: Tensors, task_dims: tuple[str, ...]) -> Any:
        """The weights, from variables that are independent a priori and so easy to sample."""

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
        shared = ["shared_scale", "pooling"] * (self.shares_mean and "w_shared" in draws)
        return found | {name: ((), draws[name]) for name in ("scale", *shared) if name in draws}

    def log_density(self, p: Named, draws: Named) -> Named:
        """Tasks that have a part in common are independent given their average."""
        densities = {"covariate_effect": self.effects.log_density(p["v"])} if "v" in p else {}
        for name in (name for name in self.others if name in self.needed):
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
