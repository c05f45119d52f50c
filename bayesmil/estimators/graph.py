"""What the estimators that are also PyMC models share."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bayesmil.bags import Bags
from bayesmil.estimators.base import BagClassifier
from bayesmil.estimators.checks import check_count, check_range
from bayesmil.estimators.runtime import generator
from bayesmil.inference import idata
from bayesmil.inference.nuts import Sampler, sample_prior

if TYPE_CHECKING:
    import pymc as pm


class GraphClassifier(BagClassifier):
    """A bag classifier with a PyMC twin, which NUTS can sample."""

    draws: int
    tune: int
    chains: int
    sample_kwargs: Mapping[str, Any] | None
    tol: float
    _left_out: np.ndarray
    """Laplace only: the probability of each bag in `idata_`, had it been left out of the fit."""

    def build_model(self, X: Any, y: ArrayLike) -> "pm.Model":
        raise NotImplementedError

    def _prior_variables(
        self, bags: Bags, y: np.ndarray, draws: Mapping[str, np.ndarray]
    ) -> xr.Dataset:
        """The graph's draws under the names of ``idata_["posterior"]``."""
        raise NotImplementedError

    def sample_prior_predictive(self, X: Any, y: ArrayLike, *, draws: int = 500) -> xr.DataTree:
        """What the model expects of these bags before it sees their labels.

        The estimator need not be fitted, and is not changed.

        Returns
        -------
        xarray.DataTree
            The groups `prior`, `prior_predictive` and `observed_data`, for instance for
            ``az.plot_ppc_tstat(tree, group="prior_predictive", t_stat="mean")``.
        """
        check_count("draws", draws)
        bags, _, encoded = self._training_data(X, y)
        values = sample_prior(self.build_model(bags, y), draws, generator(self.random_state))
        coords = {"bag": idata.bag_labels(bags)}
        groups = {
            "prior": self._prior_variables(bags, encoded, values),
            "prior_predictive": idata.draws_dataset({"y": (("bag",), values["y"])}, coords),
            "observed_data": xr.Dataset({"y": ("bag", encoded)}, coords),
        }
        return idata.assemble(groups)

    def _check_settings(self) -> None:
        check_count("draws", self.draws, 2)
        for name in ("tune", "chains"):
            check_count(name, getattr(self, name))
        check_range("tol", self.tol, 0, np.inf)
        if not isinstance(self.sample_kwargs, Mapping | None):
            raise ValueError(f"sample_kwargs must be a dict or None; got {self.sample_kwargs!r}.")

    def _sampler(self) -> Sampler:
        return Sampler(self.draws, self.tune, self.chains, self.progress, self.sample_kwargs or {})
