"""What the estimators that assemble one model from parts share."""

from collections.abc import Mapping
from dataclasses import fields, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bayesmil.bags import Bags
from bayesmil.data.training import Training
from bayesmil.estimators.base import BagEstimator
from bayesmil.estimators.choices import choices, part
from bayesmil.estimators.validation import check_choice, check_count, check_range
from bayesmil.inference.fit import Fit, Method
from bayesmil.inference.idata import tree_of
from bayesmil.inference.nuts import Nuts
from bayesmil.inference.posteriors.draws import Draws
from bayesmil.inference.prior_predictive import prior_predictive
from bayesmil.inference.supplied import Supplied
from bayesmil.models.graph import build_graph
from bayesmil.models.model import Model
from bayesmil.runtime import generator

if TYPE_CHECKING:
    import pymc as pm

_METHOD_SETTINGS = {"draws", "tune", "chains", "sample_kwargs", "n_init", "max_iter", "tol"}


class Assembly(NamedTuple):
    """A model, its training data, and any fitted attributes that were settled in making them."""

    model: Model[Any]
    data: Training
    attributes: Mapping[str, Any] = {}


class GraphEstimator(BagEstimator):
    """An estimator that is one `Model`, and so also a PyMC model."""

    inference: str
    draws: int
    tune: int
    chains: int
    sample_kwargs: Mapping[str, Any] | None
    tol: float
    _methods: ClassVar[str]
    """Its inference methods' entry in the table of choices."""
    _posterior: Draws

    def _assemble(
        self, bags: Bags, y: np.ndarray, method: Method | None = None, client: Any = None
    ) -> Assembly:
        """The model that the settings describe, for this `method` or else for PyMC."""
        raise NotImplementedError

    def _check_memory(self, bags: Bags, method: Method) -> None:
        raise NotImplementedError

    def _check_size(self, bags: Bags) -> None:
        self._check_memory(bags, self._method())

    def _results(self, model: Model[Any], data: Training, fit: Fit) -> dict[str, Any]:
        """This estimator's own fitted attributes."""
        raise NotImplementedError

    def fit(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, *, client: Any = None
    ) -> Self:
        """Learn from bags `X` and one label per bag.

        Large data are streamed, not copied. A fit that fails or is interrupted leaves the estimator
        as it was.

        Parameters
        ----------
        sample_weight : array-like of shape (n_bags,), optional
            How many bags each stands for: 2 is as if it were given twice, and 0 leaves it out.
        client : distributed.Client, optional
            Shard the bags over this cluster's workers, for any inference but NUTS. They make the
            passes over all instances; the sampler runs here, on as many as it can afford.
        """
        streamed = self._method().streams
        if client is not None and not streamed:
            raise ValueError("A fit on a cluster cannot use NUTS, which holds all instances.")
        return self._fit_with(self._fit, X, y, sample_weight, streamed=streamed, client=client)

    def with_posterior(self, idata: xr.DataTree, X: Any, y: ArrayLike) -> Self:
        """A fitted copy of this estimator, whose posterior is your own draws from `build_model`.

        The graph may have been changed, for instance by ``pm.do`` to another prior. `X`, `y` and
        the settings must be those that built it. This estimator is not changed.

        If the draws have a `bag_offset`, which new bags lack, it warns and predicts for an offset
        of zero. If their `bag_logit` depends on anything else but the parameters, it raises.
        """
        copy = type(self)(**self.get_params(deep=False))
        return copy._fit_with(partial(copy._fit, method=Supplied(idata)), X, y)

    def build_model(self, X: Any, y: ArrayLike) -> "pm.Model":
        """The same model in PyMC, fresh, to sample or extend. The estimator need not be fitted.

        Its features are standardised. `bag_offset` is zero and is added to every instance logit of
        its bag, and `bag_logit` is the pooled logit. docs/pymc.md lists the other variables.
        """
        return build_graph(*self._with_graph(X, y))

    def sample_prior_predictive(self, X: Any, y: ArrayLike, *, draws: int = 500) -> xr.DataTree:
        """What the model expects of these bags before it sees their labels, whatever the loss.

        The estimator need not be fitted, and is not changed.

        Returns
        -------
        xarray.DataTree
            The groups `prior`, `prior_predictive` and `observed_data`, for instance for
            ``az.plot_ppc_tstat(tree, group="prior_predictive", t_stat="mean")``.
        """
        check_count("draws", draws)
        model, data = self._with_graph(X, y)
        model = replace(model, likelihood=model.likelihood.of_labels)
        return prior_predictive(model, data, draws, generator(self.random_state))

    def _with_graph(self, X: Any, y: ArrayLike) -> tuple[Model[Any], Training]:
        bags, encoded, _ = self._training_data(X, y)
        self._check_memory(bags, Nuts(draws=0, tune=0, chains=0, progress=False))
        model, data, _ = self._assemble(bags, encoded)
        return replace(model, prior=model.prior.placed(data, generator(self.random_state))), data

    def _fit(
        self,
        bags: Bags,
        y: np.ndarray,
        rng: np.random.Generator,
        *,
        client: Any = None,
        method: Method | None = None,
    ) -> dict[str, Any]:
        supplied, method = method, method or self._method()
        model, data, attributes = self._assemble(bags, y, method, client)
        fit = (supplied or self._around(method, data)).fit(model, data, rng)
        return {
            "_posterior": fit.posterior,
            "idata_": tree_of(model, data, fit, rng),
            "n_iter_": fit.n_iter,
            **({} if fit.log_evidence is None else {"log_evidence_": fit.log_evidence}),
            **self._results(model, data, fit),
            **attributes,
        }

    def _around(self, method: Method, data: Training) -> Any:
        """What fits the model by this `method`."""
        return method

    def _method(self) -> Method:
        """The inference method, with those of the settings that it takes."""
        check_choice("inference", self.inference, choices(self._methods))
        method = part(self._methods, self.inference)
        settings = {field.name: getattr(self, field.name) for field in fields(method)}
        return method(**{name: value for name, value in settings.items() if value is not None})

    def _idle_settings(self) -> dict[str, str]:
        idle = _METHOD_SETTINGS - {f.name for f in fields(part(self._methods, self.inference))}
        return dict.fromkeys(idle, f"with inference={self.inference!r}")

    def _check_settings(self) -> None:
        check_choice("inference", self.inference, choices(self._methods))
        check_count("draws", self.draws, 2)
        for name in ("tune", "chains"):
            check_count(name, getattr(self, name))
        check_range("tol", self.tol, 0, np.inf)
        if not isinstance(self.sample_kwargs, Mapping | None):
            raise ValueError(f"sample_kwargs must be a dict or None; got {self.sample_kwargs!r}.")
