"""What each of a model's parts must know. Inference uses nothing else of them.

A part's `graph` runs inside a ``pymc.Model``, and imports PyMC or PyTensor only when called.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from bayesmil.bags import Bags
from bayesmil.bags.matrices import Matrix
from bayesmil.data.blocks import Block, Copied
from bayesmil.data.centred import with_last_columns
from bayesmil.data.labels import Labels
from bayesmil.data.scaling import Scaling
from bayesmil.data.segments import Segments
from bayesmil.data.training import Training
from bayesmil.models.layout import Dims, Labelled, Layout, Named

type Tensors = Mapping[str, Any]
"""Variables of a PyMC model, by name."""


class Normal(NamedTuple):
    """The prior of a parameter's every entry. Several tasks have the share `pooled` in common.

    With an `sd` of zero the parameter is held at zero.
    """

    mean: np.ndarray | float
    sd: float
    pooled: float = 0.0


class Part:
    """Any part may own parameters."""

    @property
    def dims(self) -> Dims:
        return {}

    @property
    def priors(self) -> Mapping[str, Normal]:
        """Of those whose prior it does not leave to the model's."""
        return {}

    def variables(self, p: Named) -> Labelled:
        """Its parameters, which lead with (..., task), in the units and names that users see."""
        return {}

    def coords(self, data: Training) -> dict[str, Any]:
        """The labels of its own dims."""
        return {}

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
    def graph(self, p: Tensors, given: Tensors) -> Any:
        """The logits of all instances."""


class Pooled(NamedTuple):
    """The bags' `values`; their `slopes` in each instance's logit, and in the pooling's `own`."""

    values: np.ndarray
    slopes: np.ndarray
    own: Named = MappingProxyType({})


class Pooling(Part, ABC):
    """Joins instance logits of shape (..., instances) into values of shape (..., bags)."""

    @property
    def selective(self) -> bool:
        """Whether a few of a bag's instances can decide its value."""
        return True

    @property
    def plain(self) -> "Pooling":
        """The same without a focus: the one that reads the `focused` logits."""
        return self

    def focus(self, p: Named) -> np.ndarray:
        """How much of a logit's distance from its bag's mean counts: see `Focused`."""
        return np.array(float(self.selective))

    def focused(self, logits: np.ndarray, segments: Segments, p: Named) -> np.ndarray:
        """A linear map of each bag's logits."""
        return logits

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


class Joint(NamedTuple):
    """What gives the log-likelihood of all labels; and its slopes in each value, and in the
    likelihood's `own` parameters, of shape (..., entries)."""

    total: Callable[[], np.ndarray]
    score: np.ndarray
    own: np.ndarray


class Likelihood(Part, ABC):
    """The density of each bag's label `y`, given its value. Values have shape (..., bags).

    Its own parameters are the last of the model's.
    """

    generalised: ClassVar[bool] = False
    """True for a loss that is no density, under which a posterior is a Gibbs posterior."""
    binary: ClassVar[bool] = False
    """Whether the labels are 0 and 1, and a value is the logit of a 1."""
    stretch: ClassVar[float] = 0.0
    drop: ClassVar[float] = 0.0
    """What keeps a label's mean as it is under noise in the value: see `Grouped`."""
    typical: float = 0.0
    """The value of a typical training bag, on which the intercept's prior is centred."""

    def at(self, p: Mapping[str, Any]) -> Self:
        """The density under these parameters, whose leading dimensions are those of the values."""
        return self

    @property
    def plain(self) -> "Likelihood":
        """The same without group effects: the one to ask what the labels are like."""
        return self

    def averaged(self, of: Callable[[np.ndarray], np.ndarray], values: np.ndarray) -> np.ndarray:
        """A function of the `plain` one's values, averaged over the effect of an unknown group."""
        return of(values)

    @property
    def unit(self) -> tuple[float, float]:
        """What users see of a value of zero, and of a step of one."""
        return 0.0, 1.0

    def joint(self, values: np.ndarray, labels: Labels) -> Joint:
        y, weights = labels.y, labels.weights
        score, own = weights * self.score(values, y), weights @ self.own_score(values, y)
        return Joint(lambda: self.log_density(values, y) @ weights, score, own)

    def root(
        self, values: np.ndarray, labels: Labels, jacobian: Matrix, searching: bool = False
    ) -> Matrix:
        """``R``, with ``R'R`` the information on all parameters, given the values' `jacobian`."""
        weight = self.search_weight if searching else self.weight
        sd = np.sqrt(labels.weights * weight(values, labels.y))[:, None]
        along, beyond = self.own_weights(values, labels.y)
        return with_last_columns(jacobian * sd, sd * along, np.sqrt(beyond * labels.weights.mean()))

    def own_score(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The derivatives of `log_density` in its own parameters: (..., bags, entries)."""
        return np.empty((*values.shape, 0))

    def own_weights(self, values: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How far each entry acts as a change of each value; and its information beyond that."""
        scores = self.own_score(values, y)
        return np.zeros_like(scores), (scores**2).sum(axis=0)

    def charge(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The slope of the log evidence in each entry, for each other parameter determined."""
        return np.empty(0)

    def n_informative(self, y: np.ndarray) -> int:
        """How many bags say much about the weights."""
        return len(y)

    def baseline(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The log density of each label under the best value that is the same for all bags."""
        densities = self.log_density(np.linspace(-8, 8, 321)[:, None], y)
        return densities[np.argmax(densities @ weights)]

    def known(self, bags: Bags) -> np.ndarray:
        """What `draw` needs of each bag beside its value: its size, unless a kind says else."""
        return bags.sizes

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
        """A label for each value, in bags of these `sizes`, or of what else is `known`."""

    def observe(self, values: Any, p: Tensors, given: Tensors) -> None:
        """Add the labels to the graph."""
        self.at(p).graph(values, given["label"])

    def graph(self, values: Any, y: Any) -> None:
        """For `observe`: the observed variable "y", or a potential, with the dim "bag"."""
        raise NotImplementedError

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
