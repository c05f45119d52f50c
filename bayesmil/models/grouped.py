"""An effect for each group, around any likelihood. For bag i of group g::

    y_i ~ likelihood(a value_i - b + tau z_g),    z_g ~ Normal(0, 1)
    tau = 5 sigmoid(group_logit),                 group_logit ~ Normal(-2, 1.5^2)

So ``tau``, which users see as `group_sd`, lies between 0.06 and 3.1 with probability 0.9. Under a
logistic link ``a = sqrt(1 + 0.346 tau^2)``, and under a logarithmic one ``b = tau^2 / 2``. A value
then keeps its meaning for a group of unknown effect (Heagerty 1999), a probability to within 0.01.

The graph has the effects as variables. NumPy integrates them out by adaptive Gauss-Hermite
quadrature, so that a fit stays linear in the groups, and keeps nothing about any one of them.
"""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy import sparse
from scipy.special import expit

from bayesmil.bags import Bags
from bayesmil.bags.matrices import Matrix
from bayesmil.data.centred import less_mixed, with_last_columns
from bayesmil.data.groups import Grouping
from bayesmil.data.labels import Labels
from bayesmil.data.tasks import Tasks
from bayesmil.data.training import Training
from bayesmil.models.layout import Dims, Labelled, Named
from bayesmil.models.parts import Joint, Likelihood, Normal, Tensors
from bayesmil.runtime import warn

_NAME, _PRIOR = "group_logit", Normal(-2.0, 1.5, pooled=0.5)
_LARGEST = 5.0
"""Of ``tau``. A group's labels then nearly always agree, and the nodes still resolve its effect."""
_NODES, _MASSES = hermegauss(15)
"""At the largest ``tau``, they give a group's log density to about 0.01."""
_MASSES = _MASSES / _MASSES.sum()
_FEW_LABELS = 8
"""Next to nothing is learned from fewer."""
_REACHES = 2, 2, 1, 1, 0.5
"""The longest of each Newton step towards an effect's mode. Whole steps can swing for ever."""


def with_group_effects(
    likelihood: Likelihood, bags: Bags, y: np.ndarray, tasks: Tasks
) -> Likelihood:
    """`Grouped`, if the bags' `Grouping` calls for it. A loss has no density to integrate."""
    grouping = Grouping.of(bags, y, tasks.index(bags))
    if (count := grouping.shares.sum() / len(tasks)) < min(_FEW_LABELS, len(y) / len(tasks) / 4):
        warn(
            f"The labels follow the groups, so that all bags say as much as {count:.0f} would. If "
            "the bags are independent, leave out groups (--group none)."
        )
    if likelihood.generalised or not grouping.has_effect:
        return likelihood
    return Grouped(likelihood, int(grouping.codes.max()) + 1)


def fitted_likelihood(plain: Likelihood, p: Named) -> Likelihood:
    """That of a new bag under these parameters, whether or not their fit had groups."""
    return (Grouped(plain, 0) if _NAME in p else plain).at(p)


@dataclass(frozen=True)
class Grouped(Likelihood):
    """`joint` and `root` know the `count` groups. All else is of a bag from a new group."""

    inner: Likelihood
    count: int
    tau: Any = 0.0

    @property
    def plain(self) -> Likelihood:
        return self.inner

    @property
    def dims(self) -> Dims:
        return {**self.inner.dims, _NAME: {}}

    @property
    def priors(self) -> Mapping[str, Normal]:
        return {**self.inner.priors, _NAME: _PRIOR}

    @property
    def structure(self) -> Hashable:
        return Grouped, self.inner.structure, self.count

    def at(self, p: Mapping[str, Any]) -> Self:
        tau = _LARGEST * expit(p[_NAME].astype(float))[..., None]
        return replace(self, inner=self.inner.at(p), tau=tau)

    def variables(self, p: Named) -> Labelled:
        sd = self.inner.unit[1] * _LARGEST * expit(p[_NAME])
        return self.inner.variables(p) | {"group_sd": ((), sd)}

    def averaged(self, of: Callable[[np.ndarray], np.ndarray], values: np.ndarray) -> np.ndarray:
        terms = (m * of(self._given(values, z)) for z, m in zip(_NODES, _MASSES, strict=True))
        return reduce(np.add, terms)

    def draw(self, values: np.ndarray, sizes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.inner.draw(self._given(values, rng.standard_normal(values.shape)), sizes, rng)

    def log_density(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        if self.inner.binary:
            return self.inner.log_density(values, y)
        alone = Labels(y, np.ones(len(y)), np.arange(len(y)))
        mode, sd = self._modes(values, alone)
        nodes = (self._at_nodes(values, alone, mode, sd, k)[2] for k in range(len(_NODES)))
        return reduce(np.logaddexp, nodes)

    def score(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        """As `weight`, it is exact for a Gaussian, and only guides checks and left-out steps."""
        return self.inner.score(values, y) * self._unexplained(values, y)

    def weight(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self.inner.weight(values, y) * self._unexplained(values, y)

    def charge(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.append(self.inner.charge(values, y), 0)

    def joint(self, values: np.ndarray, labels: Labels) -> Joint:
        z, given, shares, total = self._posterior(values, labels)
        scores = shares * self.inner.score(given, labels.y)
        own = (shares[..., None] * self.inner.own_score(given, labels.y)).sum(axis=0)
        by_tau = self._by_tau(values, z, scores)[..., None]
        own = labels.weights @ np.concatenate([own, by_tau], axis=-1)
        return Joint(lambda: total, self._stretch * labels.weights * scores.sum(axis=0), own)

    def root(
        self, values: np.ndarray, labels: Labels, jacobian: Matrix, searching: bool = False
    ) -> Matrix:
        """Given its effect a group has the rows ``s_i J_i``, with ``s_i^2`` the bags' weights. With
        it integrated out, each loses ``1 - 1 / sqrt(1 + tau^2 sum s^2)`` of their mean row."""
        z, given, shares, _ = self._posterior(values, labels)
        weight = self.inner.search_weight if searching else self.inner.weight
        weights = (shares * weight(given, labels.y)).sum(axis=0)
        sd, mass = np.sqrt(labels.weights * weights), labels.totals(weights).clip(min=1e-300)
        along, beyond = self.inner.own_weights((shares * given).sum(axis=0), labels.y)
        by_tau = labels.totals(self._by_tau(values, z, shares * self.inner.score(given, labels.y)))
        root = with_last_columns(
            jacobian * (self._stretch * sd)[:, None],
            np.pad(sd[:, None] * along, ((0, 0), (0, 1))),
            np.sqrt(np.append(beyond * labels.weights.mean(), by_tau @ by_tau)),
        )
        places = np.arange(len(sd)), labels.group_of
        members = sparse.csr_array((sd, places), (root.shape[0], len(mass)))
        lost = (1 - 1 / np.sqrt(1 + self.tau**2 * mass)) / mass
        return less_mixed(root, members, (members * lost).T.tocsr())

    def coords(self, data: Training) -> dict[str, Any]:
        first = np.unique(data.grouping.codes, return_index=True)[1]
        assert data.bags.groups is not None
        names = data.bags.groups[first] if len(data.tasks) == 1 else range(self.count)
        return self.inner.coords(data) | {"group": names}

    def graph_data(self, data: Training) -> Labelled:
        first = np.unique(data.grouping.codes, return_index=True)[1]
        return {
            "group_index": (("bag",), data.grouping.codes.astype(np.int32)),
            "group_task": (("group",), data.tasks.index(data.bags)[first].astype(np.int32)),
        }

    def observe(self, values: Any, p: Tensors, given: Tensors) -> None:
        import pymc as pm

        tau = _LARGEST * pm.math.sigmoid(p[_NAME].reshape((-1,)))[given["group_task"]]
        z, index = pm.Normal("group_raw", dims="group"), given["group_index"]
        pm.Deterministic("group_effect", self.inner.unit[1] * tau * z, dims="group")
        self.inner.observe(replace(self, tau=tau[index])._given(values, z[index]), p, given)

    @property
    def _stretch(self) -> Any:
        return (1 + self.inner.stretch * self.tau**2) ** 0.5

    def _given(self, values: Any, z: Any) -> Any:
        """The values in groups with these standardised effects."""
        return self._stretch * values + self.tau * (z - self.inner.drop * self.tau)

    def _unexplained(self, values: np.ndarray, y: np.ndarray) -> np.ndarray | float:
        return 1.0 if self.inner.stretch else 1 / (1 + self.tau**2 * self.inner.weight(values, y))

    def _by_tau(self, values: np.ndarray, z: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Each bag's part of the slope in the parameter, from its `scores` at the nodes `z`."""
        moves = z + self.tau * (self.inner.stretch * values / self._stretch - 2 * self.inner.drop)
        return (scores * moves).sum(axis=0) * self.tau * (1 - self.tau / _LARGEST)

    def _modes(self, values: np.ndarray, labels: Labels) -> tuple[np.ndarray, np.ndarray]:
        """Each group's most probable ``z``, and its sd there."""
        z = np.zeros((*values.shape[:-1], labels.group_of.max() + 1))
        for reach in _REACHES:
            given = self._given(values, z.take(labels.group_of, axis=-1))
            bend = 1 + self.tau**2 * labels.totals(self.inner.weight(given, labels.y))
            slope = self.tau * labels.totals(self.inner.score(given, labels.y)) - z
            z += (slope / bend).clip(-reach, reach)
        return z, bend**-0.5

    def _at_nodes(
        self, values: np.ndarray, labels: Labels, mode: np.ndarray, sd: np.ndarray, which: Any
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """By bag, ``z`` and the value there; and by group, the logarithm of that term."""
        z = mode + sd * _NODES[which]
        given = self._given(values, by_bag := z.take(labels.group_of, axis=-1))
        ratio = np.log(_MASSES[which] * sd) + (_NODES[which] ** 2 - z * z) / 2
        return by_bag, given, ratio + labels.totals(self.inner.log_density(given, labels.y))

    def _posterior(self, values: np.ndarray, labels: Labels) -> tuple[np.ndarray, ...]:
        """By (node, ..., bag): ``z``, the value, and its probability. Then the log-likelihood."""
        every = np.s_[:, *[None] * values.ndim]
        z, given, terms = self._at_nodes(values, labels, *self._modes(values, labels), every)
        total = (terms := np.exp(terms - (top := terms.max(axis=0)))).sum(axis=0)
        shares = (terms / total).take(labels.group_of, axis=-1)
        return z, given, shares, (top + np.log(total)).sum(axis=-1)
