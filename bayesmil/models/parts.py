"""What each of a model's four parts must know. Inference uses nothing else of them.

A part's `graph` runs inside a ``pymc.Model``, and imports PyMC or PyTensor only when called.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from bayesmil.bags import Bags
from bayesmil.bags.matrices import Matrix
from bayesmil.data.blocks import Block, Copied
from bayesmil.data.scaling import Scaling
from bayesmil.data.segments import Segments
from bayesmil.data.training import Training
from bayesmil.models.layout import Labelled, Layout, Named

type Tensors = Mapping[str, Any]
"""Variables of a PyMC model, by name."""


class Part:
    """What all four have in common."""

    @property
    def structure(self) -> Hashable:
        """Equal for two parts whose graphs differ only in `graph_data`."""
        return self

    def graph_data(self, data: Training) -> Labelled:
        """The values of the ``pm.Data`` variables that this part adds to the graph."""
        return {}


class Tangent(Protocol):
    """A predictor at one point, on one block: the instances' `logits`, and their derivatives."""

    logits: np.ndarray

    def pull_back(self, slopes: np.ndarray, names: Collection[str]) -> Named:
        """``sum_j slopes[j] * d logits[j]``, in at least the parameters `names`."""

    def by_bag(self, slopes: np.ndarray) -> Mapping[str, Matrix]:
        """The same sum within each bag, in every parameter: shapes (bags, its size)."""

    def push(self, steps: Named) -> np.ndarray:
        """How the logits move, to first order, with each of `steps`: shape (steps, instances)."""


class Predictor(Part, ABC):
    """Gives each instance a logit."""

    identified: ClassVar[bool] = True
    """False if parameters can swap places, so that only predictions show convergence."""

    scaling: Scaling
    """That of the columns that it reads, with a row for each task."""

    @property
    def inputs(self) -> Scaling:
        """That of the user's features."""
        return self.scaling

    @property
    @abstractmethod
    def dims(self) -> dict[str, dict[str, int]]:
        """Its parameters, as for `Layout`."""

    @abstractmethod
    def copied(self, bags: Bags, task: int) -> Copied:
        """New bags of one task, as this predictor reads them."""

    def blocks(self, bags: Bags, task: int) -> Iterator[Block]:
        """The same, without a copy of large bags where that can be done."""
        yield self.copied(bags, task)

    def held(self, bags: Bags, task: int) -> Copied:
        """Training bags that stay in memory."""
        return self.copied(bags, task)

    @abstractmethod
    def walk(self, bags: Bags, task: int) -> Iterator[Block]:
        """Training bags of any number and size, in blocks that are made as they are reached."""

    @abstractmethod
    def logits(self, block: Block, p: Named) -> np.ndarray:
        """Shape (draws, instances), for parameters that lead with (draws,)."""

    @abstractmethod
    def tangent(self, block: Block, p: Named, previous: Any = None) -> Tangent:
        """The predictor at `p`. It may reuse what is unchanged since a `previous` tangent."""

    def rounded(self, theta: np.ndarray, layout: Layout) -> np.ndarray:
        """Draws as they are to be kept. It may change `theta` in place."""
        return theta

    @abstractmethod
    def variables(self, p: Named) -> Labelled:
        """Parameters that lead with (..., task), in the units and names that users see."""

    @abstractmethod
    def graph(self, p: Tensors, given: Tensors) -> Any:
        """The logits of all instances."""


class Pooled(NamedTuple):
    """The bags' `values`; their `slopes` in each instance's logit, and in the pooling's `own`."""

    values: np.ndarray
    slopes: np.ndarray
    own: Named = MappingProxyType({})


class Pooling(Part, ABC):
    """Joins instance logits of shape (..., instances) into values of shape (..., bags)."""

    parameters: ClassVar[tuple[str, ...]] = ()
    """The names of its own parameters, each a single number."""
    selective: ClassVar[bool] = True
    """Whether a few of a bag's instances can decide its value."""

    @abstractmethod
    def pool(self, logits: np.ndarray, segments: Segments, p: Named) -> Pooled:
        """The values and their slopes."""

    @abstractmethod
    def graph(self, logits: Any, bag_index: Any, size: Any, p: Tensors) -> Any:
        """The values, given each instance's bag and each bag's size."""

    def values(self, logits: np.ndarray, segments: Segments, p: Named) -> np.ndarray:
        """The values alone, where that is cheaper."""
        return self.pool(logits, segments, p).values

    def bends(self, logits: np.ndarray, pooled: Pooled) -> tuple[np.ndarray, np.ndarray]:
        """A value's Hessian in its logits is ``diag(first) + second * outer(slopes, slopes)``.

        With the default of zeros, an exact Hessian is the Gauss-Newton one.
        """
        return np.zeros_like(logits), np.zeros_like(pooled.values)

    def neutral(self, log_size: np.ndarray) -> np.ndarray:
        """The instance logit at which a bag of this size has a value near zero."""
        return np.zeros_like(log_size)

    def variables(self, p: Named) -> Labelled:
        """Its parameters, under the names that users see."""
        return {name: ((), p[name].copy()) for name in self.parameters}


class Likelihood(Part, ABC):
    """The density of each bag's label `y`, given its value. Values have shape (..., bags)."""

    generalised: ClassVar[bool] = False
    """True for a loss that is no density, under which a posterior is a Gibbs posterior."""
    parameter: ClassVar[str | None] = None
    """The name of its own parameter, if it has one."""

    def at(self, p: Mapping[str, Any]) -> Self:
        """The density under these parameters, whose leading dimensions are those of the values."""
        return self

    @property
    def unit(self) -> tuple[float, float]:
        """What users see of a value of zero, and of a step of one."""
        return 0.0, 1.0

    def variables(self, p: Named) -> Labelled:
        """Its parameter, under the name that users see."""
        return {}

    def observed(self, y: np.ndarray) -> Named:
        """The labels as ArviZ is to have them. "y" is that which is drawn."""
        return {"y": y}

    @abstractmethod
    def log_density(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        """By bag."""

    @abstractmethod
    def score(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The derivative of `log_density` in each value."""

    @abstractmethod
    def weight(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The Fisher information of each value, which is never negative."""

    @abstractmethod
    def draw(self, values: np.ndarray, sizes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A label for each value, in bags of these `sizes`."""

    @abstractmethod
    def graph(self, values: Any, y: Any) -> None:
        """Add the observed variable "y", or a potential, with the dim "bag"."""

    @property
    def of_labels(self) -> "Likelihood":
        """The density by which labels are drawn and scored. A loss names another."""
        return self

    def within(self, y: np.ndarray) -> Self:
        """The same for a part of the bags whose labels are `y`, if it depends on all labels."""
        return self

    def powers(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """What multiplies each bag's log density, if it stands for `weights` bags."""
        return weights

    def search_weight(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The curvature for Newton steps far from the mode."""
        return self.weight(values, y)


class Prior(Part, ABC):
    """A distribution over every parameter of every task."""

    def placed(self, data: Training, rng: np.random.Generator) -> Self:
        """The prior, with whatever it takes at random from the unlabelled instances."""
        return self

    @abstractmethod
    def graph(self, given: Tensors, task_dims: tuple[str, ...]) -> Tensors:
        """The parameters."""

    @property
    @abstractmethod
    def needed(self) -> tuple[str, ...]:
        """The graph's variables from which `parameters` reads."""

    @abstractmethod
    def parameters(self, draws: Named) -> Named:
        """The parameters, from draws of the graph's variables that lead with (..., task)."""

    @property
    def left_out(self) -> tuple[str, ...]:
        """The predictor's variables that this prior holds at zero, which users need not see."""
        return ()

    def hyperparameters(self, draws: Named) -> Labelled:
        """What else users see of draws of the graph's variables."""
        return {}

    @abstractmethod
    def log_density(self, p: Named, draws: Named) -> Named:
        """That of each variable at the top of the hierarchy, by (chain, draw)."""
