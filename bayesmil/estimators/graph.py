"""Methods of the estimators that are one `Model`, and so also a PyMC model."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import xarray as xr
from numpy.typing import ArrayLike

from bayesmil.data.training import Training
from bayesmil.data.wild import tamed
from bayesmil.estimators.direction import directed
from bayesmil.estimators.priors import priors_of, scales_of
from bayesmil.inference.nuts import Nuts
from bayesmil.inference.prior_predictive import prior_predictive
from bayesmil.inference.supplied import Supplied
from bayesmil.models.graph import build_graph
from bayesmil.models.model import Model
from bayesmil.runtime import generator
from bayesmil.settings import check_count

if TYPE_CHECKING:
    import pymc as pm


def with_posterior(self: Any, idata: xr.DataTree, X: Any, y: ArrayLike) -> Any:
    """A fitted copy of this estimator, whose posterior is your own draws from `build_model`.

    The graph may have been changed, for instance by ``pm.do`` to another prior. `X`, `y` and
    the settings must be those that built it. This estimator is not changed. The copy cannot be
    cloned, and so not cross-validated, since a new fit would know nothing of your graph.

    If the draws have a `bag_offset`, which new bags lack, it warns and predicts for an offset
    of zero. If their `bag_logit` depends on anything else but the parameters, it raises.
    """
    self._check_source()
    model = type(self)(**self.get_params(deep=False))
    model._source = self._source
    return model._fit_to(X, y, supplied=Supplied(idata))


def build_model(self: Any, X: Any, y: ArrayLike) -> "pm.Model":
    """The same model in PyMC, fresh, to sample or extend. The estimator need not be fitted.

    Its features are standardised. `bag_offset` is zero and is added to every instance logit of
    its bag, and `bag_logit` is the pooled logit. docs/pymc.md lists the other variables.
    """
    return build_graph(*for_graph(self, X, y))


def sample_prior_predictive(self: Any, X: Any, y: ArrayLike, *, draws: int = 500) -> xr.DataTree:
    """What the model expects of these bags before it sees their labels, whatever the loss.

    The estimator need not be fitted, and is not changed.

    Returns
    -------
    xarray.DataTree
        The groups `prior`, `prior_predictive` and `observed_data`, for instance for
        ``az.plot_ppc_tstat(tree, group="prior_predictive", t_stat="mean")``.
    """
    check_count("draws", draws)
    model, data = for_graph(self, X, y)
    model = replace(model, likelihood=model.likelihood.of_labels)
    return prior_predictive(model, data, draws, generator(self.random_state))


def for_graph(estimator: Any, X: Any, y: ArrayLike) -> tuple[Model[Any], Training]:
    problem, recipe = estimator._problem(X, y), estimator._method
    recipe.check_memory(problem.bags, Nuts(draws=0, tune=0, chains=0, progress=False))
    problem = directed(estimator, problem._replace(bags=tamed(problem.bags)))
    model, data, _ = recipe.assemble(problem)
    priors_of(model, scales_of(estimator))
    return model, data
