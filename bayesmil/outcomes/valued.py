"""What the outcomes share whose likelihood reads a pooled value, and has parameters of its own."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from bayesmil.bags import Bags
from bayesmil.inference.blockwise import blockwise
from bayesmil.inference.posteriors.contributions import contributions
from bayesmil.inference.posteriors.draws import Draws, Level
from bayesmil.models.grouped import fitted_likelihood
from bayesmil.models.parts import Likelihood, Pooling
from bayesmil.models.poolings.focused import Focused
from bayesmil.models.poolings.log_sum_exp import LogSumExp, SoftMaximum
from bayesmil.models.poolings.mean import Mean, MeanProbability
from bayesmil.outcomes.outcome import Form, Outcome, Tails, kept, summary_of
from bayesmil.outcomes.scores import Columns, log_chance

POOLINGS: dict[str, type[Pooling]] = {"mean": Mean, "softmax": SoftMaximum}
POOLING_NAMES = {Mean: "mean", MeanProbability: "mean", SoftMaximum: "softmax", LogSumExp: "sum"}
_POOLED = {"mean": "their average", "softmax": "one near their highest", "sum": "their sum"}
_LABEL_DRAWS = 4000
"""At least so many give the bounds on a new label, to within a twentieth of its sd."""


@dataclass(frozen=True)
class Valued(Outcome):
    """`reference` is the mean value of the training bags, in each draw."""

    flags: ClassVar[tuple[str, ...]] = ("pooling", "scheduler")
    drawn = "prediction"
    column: ClassVar[str] = "prediction"
    """What the commands call a bag's `mean`."""

    asked: Any = kept("pooling")
    pooling: Any = kept("pooling_")
    likelihood: Any = kept("_likelihood")
    reference: Any = kept("_reference")

    def as_asked(self, bags: Bags, likelihood: Likelihood) -> Form:
        """A learned focus spans both poolings. Bags of one say nothing of it."""
        if self.asked == "auto" and bags.sizes.max() > 1:
            return Form(Focused(SoftMaximum()), likelihood)
        return Form(POOLINGS.get(self.asked, Mean)(), likelihood)

    def under(self, posterior: Draws) -> Any:
        """The likelihood in each draw, for values of shape (draws, units)."""
        return fitted_likelihood(
            self.likelihood, posterior.function.layout.split(posterior.of_task(0))
        )

    @abstractmethod
    def expected(self, posterior: Draws, values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """What is predicted of bags with these values, in the user's units."""

    def as_trained(self, y: np.ndarray, bags: Bags) -> np.ndarray:
        """`observed` labels, less any wild ones: see `bayesmil.data.wild`."""
        return y

    def as_fitted(self, y: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """From `observed` labels to those that the likelihood reads, given what it has `known`."""
        return y

    def adopt(self, y: Any, bags: Bags) -> tuple[Self, np.ndarray]:
        fresh = replace(self, pooling=None, likelihood=None, reference=None)
        y = self.as_trained(self.observed(y, bags), bags)
        return fresh, self.as_fitted(y, self.likelihood.known(bags))

    @property
    def instance_is_probability(self) -> bool:
        return False

    def draws(self, posterior: Draws, bags: Bags, level: Level) -> np.ndarray:
        sizes = bags.sizes if level == "bag" else np.ones(1)
        return self.expected(posterior, posterior.logits(bags, level), sizes)

    def column_names(self, level: Level) -> list[str]:
        return super().column_names(level) + ["new_lower", "new_upper"] * (level == "bag")

    def summarise(self, posterior: Draws, bags: Bags, level: Level, tails: Tails) -> np.ndarray:
        if level == "instance":
            return super().summarise(posterior, bags, level, tails)
        known = self.likelihood.known(bags)
        return self.of_values(posterior, posterior.logits(bags, level), known, tails)

    def of_values(
        self, posterior: Draws, values: np.ndarray, sizes: np.ndarray, tails: Tails
    ) -> np.ndarray:
        """Every bag has the same seed, so that its bounds do not depend on the others."""
        likelihood, repeats = self.under(posterior), 1 + _LABEL_DRAWS // len(values)
        drawn = (
            likelihood.draw(np.tile(own[:, None], repeats), size, np.random.default_rng(0))
            for own, size in zip(values.T, sizes, strict=True)
        )
        bounds = np.transpose([np.quantile(own, tails, method="inverted_cdf") for own in drawn])
        return np.vstack([summary_of(self.expected(posterior, values, sizes), tails), bounds])

    def contributions(self, posterior: Draws, bags: Bags, mean: np.ndarray) -> Columns:
        of_block = partial(contributions, posterior, reference=self.reference)
        return {
            "contribution": self.likelihood.unit[1] * blockwise(bags, posterior, of_block, "bag")
        }

    def predict(self, posterior: Draws, bags: Bags) -> np.ndarray:
        return self.draws(posterior, bags, "bag").mean(axis=0)

    @np.errstate(all="ignore")
    def log_density(self, posterior: Draws, bags: Bags, y: np.ndarray) -> np.ndarray:
        values = posterior.logits(bags, "bag")
        each = self.under(posterior).log_density(
            values, self.as_fitted(y, self.likelihood.known(bags))
        )
        density = logsumexp(each, axis=0) - np.log(len(values))
        return np.where(np.isfinite(density), density, log_chance(np.zeros(1)))

    def summary(self, y: np.ndarray) -> str:
        return "{:.4g} to {:.4g}, median {:.4g}".format(*np.quantile(y, [0, 1, 0.5]))

    def label(self, y: Any) -> str:
        return f"{y:.4g}"

    def bag_columns(self, columns: Columns) -> Columns:
        return {
            self.column if name == "mean" else name: own
            for name, own in columns.items()
            if own.ndim == 1
        }

    def verdict(self, columns: Columns) -> str:
        mean = columns["mean"]
        return (
            f"Predicted {self.quantity}: {mean.min():.3g} to {mean.max():.3g}, in {len(mean)} bags"
        )

    @property
    def of_instances(self) -> str:
        own = f"It gives each {{instance}} a {self.quantity} of its own"
        return f"{own}, and a {{bag}} {_POOLED[self.pooling]}."

    def estimate(self, columns: Columns, k: int) -> str:
        return "{:.3g} ({:.3g} to {:.3g})".format(*_ends(columns, k))

    def axis(self, columns: Columns) -> tuple[float, float]:
        return columns["lower"].min(), columns["upper"].max()

    def cells(self, columns: Columns, k: int) -> dict[str, Any]:
        low, high = self.axis(columns)
        return {
            f"{self.quantity.capitalize()} (interval)": self.estimate(columns, k),
            f"{low:.3g} to {high:.3g}": tuple((_ends(columns, k) - low) / (high - low or 1)),
        }

    def headline(self, row: pd.Series) -> str:
        return "{} = {mean:.3g} ({lower:.3g} to {upper:.3g})".format(self.quantity, **row)


def _ends(columns: Columns, k: int) -> np.ndarray:
    return np.array([columns[name][k] for name in ("mean", "lower", "upper")])
