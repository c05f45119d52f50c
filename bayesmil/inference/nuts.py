"""Sample any model's graph with nutpie: compiled once per shape, seeded, and safe to interrupt."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from threading import Lock
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from tqdm import tqdm

from bayesmil.bags import Bags
from bayesmil.data.training import Training
from bayesmil.inference.fit import Effort, Result
from bayesmil.models.graph import build_graph, graph_data, parameters_of, structure
from bayesmil.models.layout import Labelled
from bayesmil.models.model import Model
from bayesmil.runtime import allowed_threads

if TYPE_CHECKING:
    import pymc as pm

# Scaling by the draws' own spread, not nutpie's blend with the gradients', triples the effective
# sample size of the weights of correlated features.
_DEFAULTS = {"target_accept": 0.95, "adaptation": "draw_diag", "save_warmup": False}
_OWN_SETTINGS = {"draws", "tune", "chains", "seed", "random_seed", "blocking", "progress_bar"}
_STATISTICS = ["depth", "diverging", "energy", "maxdepth_reached", "n_steps", "step_size"]
_RENAMED = {"logp": "lp", "mean_tree_accept": "acceptance_rate"}
"""From nutpie's names to ArviZ's."""
_MOST_COMPILED = 8
"""Each holds its last data, so only the recent ones are kept."""
_IN_CACHE = 50_000
"""With more values, a gradient's time goes into reading the instances, and float32 halves that."""


@dataclass(frozen=True)
class _Compiled:
    """A graph and its sampler. The graph's data decide where chains start, so one fit at a time."""

    graph: "pm.Model"
    sampler: Any
    in_use: Lock = field(default_factory=Lock)

    def with_data(self, values: Labelled) -> Any:
        for name, (_, array) in values.items():
            self.graph[name].set_value(array)
        used = {variable.name for variable in self.sampler.shared_var_keys}
        return self.sampler.with_data(**{name: values[name][1] for name in used & set(values)})


_compiled: dict[Hashable, _Compiled] = {}
"""Compiled models do not pickle, so they live here and not on an estimator."""


@dataclass(frozen=True)
class Nuts(Effort):
    """NUTS's settings. `sample_kwargs` go to ``nutpie.sample``."""

    draws: int
    tune: int
    chains: int
    progress: bool
    sample_kwargs: Mapping[str, Any] = field(default_factory=dict)

    def memory(self, bags: Bags, n_columns: int, n_parameters: int) -> float:
        return 7 * (int(bags.sizes.sum()) * n_columns + self.chains * self.draws * n_parameters)

    def fit(self, model: Model[Any], data: Training, rng: np.random.Generator) -> Result:
        if clash := sorted(_OWN_SETTINGS & set(self.sample_kwargs)):
            raise ValueError(
                f"sample_kwargs cannot set {clash}: use the estimator's draws, tune, chains, "
                "progress and random_state."
            )
        values, steps = graph_data(model, data), self.chains * (self.tune + self.draws)
        dims, rows = values["X"]
        if rows.size > _IN_CACHE:
            values["X"] = dims, rows.astype(np.float32)
        with tqdm(desc="Compiling", total=steps, leave=False, disable=not self.progress) as bar:
            compiled = _compile(model, data, values)
            bar.set_description("Sampling")
            with compiled.in_use:
                trace = self._sample(compiled.with_data(values), int(rng.integers(2**31 - 1)), bar)
        draws = {str(k): v.to_numpy() for k, v in trace["posterior"].data_vars.items()}
        stats = trace["sample_stats"].to_dataset()[[*_STATISTICS, *_RENAMED]].rename(_RENAMED)
        fit = Result.of_draws(
            model,
            data,
            parameters_of(model, data, draws),
            draws,
            density=stats["lp"].to_numpy(),
            n_iter=self.tune + self.draws,
            attrs={"inference": "nuts"},
            groups={"sample_stats": stats},
        )
        p = model.layout.split(fit.posterior.theta)
        return replace(fit, log_prior=model.prior.log_density(p, draws))

    def _sample(self, sampler: Any, seed: int, bar: tqdm) -> xr.DataTree:
        import nutpie

        try:
            job = nutpie.sample(
                sampler,
                draws=self.draws,
                tune=self.tune,
                chains=self.chains,
                seed=seed,
                blocking=False,
                progress_bar=False,
                progress_callback=lambda chains: bar.update(
                    sum(chain.finished_draws for chain in chains) - bar.n
                ),
                progress_rate=1000,
                **{**_DEFAULTS, "cores": min(self.chains, allowed_threads()), **self.sample_kwargs},
            )
        except AttributeError as error:
            raise ValueError(f"nutpie does not accept these sample_kwargs: {error}") from error
        try:
            return job.wait()
        except KeyboardInterrupt:
            # Left to itself, nutpie would return a partial trace as if it were whole.
            job.cancel()
            raise


def _compile(model: Model[Any], data: Training, values: Labelled) -> _Compiled:
    import nutpie

    if (key := (structure(model, data), values["X"][1].dtype)) not in _compiled:
        if len(_compiled) >= _MOST_COMPILED:
            del _compiled[next(iter(_compiled))]
        graph = build_graph(model, data, values)
        # nutpie fixes the shape of what it records, and the number of bags may change.
        recorded = [v.name for v in graph.unobserved_RVs if v.name != "bag_logit"]
        _compiled[key] = _Compiled(graph, nutpie.compile_pymc_model(graph, var_names=recorded))
    return _compiled[key]
