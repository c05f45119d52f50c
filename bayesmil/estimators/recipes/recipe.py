"""From settings to a model and an effort, and from those to fitted attributes."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any, ClassVar, NamedTuple

import numpy as np

from bayesmil.bags import Bags
from bayesmil.data.training import Training
from bayesmil.estimators.choices import choices, part
from bayesmil.estimators.offers import Offers
from bayesmil.estimators.priors import priors_of, scales_of
from bayesmil.inference.fit import Effort, Result
from bayesmil.inference.idata import tree_of
from bayesmil.models.model import Model
from bayesmil.models.priors.described import Scales
from bayesmil.settings import check_choice, check_count, check_range

_OF_EFFORTS = {"draws", "tune", "chains", "sample_kwargs", "n_init", "max_iter", "tol"}


class Problem(NamedTuple):
    """Checked input: the labels `y` as their learned `outcome` gives them, and where to work."""

    bags: Bags
    y: np.ndarray
    outcome: Any
    client: Any = None


class Assembly(NamedTuple):
    """A model, its training data, and any fitted attributes that were settled in making them."""

    model: Model[Any]
    data: Training
    attributes: Mapping[str, Any] = {}


@dataclass(frozen=True)
class Recipe(ABC):
    """`settings` is the estimator, which is only read."""

    settings: Any
    efforts: ClassVar[str]
    """Its inference methods' entry in the table of choices."""

    @abstractmethod
    def offers(self) -> Offers: ...

    @abstractmethod
    def check_memory(self, bags: Bags, effort: Effort) -> None:
        """Refuse, before any pass over them, bags that the fit cannot hold."""

    @abstractmethod
    def assemble(self, problem: Problem, effort: Effort | None = None) -> Assembly:
        """The model that the settings describe, for this `effort` or else for PyMC."""

    def fit(
        self, problem: Problem, rng: np.random.Generator, supplied: Effort | None = None
    ) -> dict[str, Any]:
        """The one way in which any model is fitted."""
        effort = supplied or self.effort()
        if problem.client is not None and not effort.streams:
            raise ValueError("A fit on a cluster cannot use NUTS, which holds all instances.")
        model, data, attributes = self.assemble(problem, effort)
        priors_of(model, self.scales)
        result = (supplied or self.around(effort, data)).fit(model, data, rng)
        if not (supplied or effort.point_estimate):
            priors = priors_of(model, self.scales, result.attrs.get("tails"))
            result = replace(result, attrs={**result.attrs, "priors": priors})
        found = {"_posterior": result.posterior, "idata_": tree_of(model, data, result, rng)}
        return found | self.results(model, data, result) | {**attributes}

    @property
    def scales(self) -> Scales:
        return scales_of(self.settings)

    def around(self, effort: Effort, data: Training) -> Effort:
        """What fits the model by this `effort`."""
        return effort

    def results(self, model: Model[Any], data: Training, result: Result) -> dict[str, Any]:
        evidence = {} if result.log_evidence is None else {"log_evidence_": result.log_evidence}
        return {"n_iter_": result.n_iter} | evidence

    def effort(self) -> Effort:
        """The inference method, with those of the settings that it takes."""
        check_choice("inference", self.settings.inference, choices(self.efforts))
        kind = part(self.efforts, self.settings.inference)
        given = {field.name: getattr(self.settings, field.name) for field in fields(kind)}
        return kind(**{name: value for name, value in given.items() if value is not None})

    def idle(self) -> dict[str, str]:
        """The settings that do nothing in this combination, each with the words that say when."""
        idle = _OF_EFFORTS - {
            field.name for field in fields(part(self.efforts, self.settings.inference))
        }
        return dict.fromkeys(idle, f"with inference={self.settings.inference!r}")

    def check(self) -> None:
        s = self.settings
        check_choice("inference", s.inference, choices(self.efforts))
        for name in ("focus", "smoothing"):
            if isinstance(value := getattr(s, name, "learn"), Real):
                check_range(name, value, 0, 1, closed=True)
            else:
                check_choice(f"{name}, unless a number from 0 to 1,", value, ("learn",))
        scales_of(s)
        check_count("draws", s.draws, 2)
        check_count("tune", s.tune)
        check_count("chains", s.chains)
        check_range("tol", s.tol, 0, np.inf)
        if not isinstance(s.sample_kwargs, Mapping | None):
            raise ValueError(f"sample_kwargs must be a dict or None; got {s.sample_kwargs!r}.")
