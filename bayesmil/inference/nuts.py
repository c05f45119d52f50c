"""Sample a PyMC model with nutpie: compiled once per shape, seeded, and safe to interrupt."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from tqdm import tqdm

if TYPE_CHECKING:
    import pymc as pm

# Scaling by the draws' own spread, not nutpie's blend with the gradients', triples the effective
# sample size of the weights of correlated features.
_DEFAULTS = {"target_accept": 0.95, "adaptation": "draw_diag", "save_warmup": False}
_OWN_SETTINGS = {"draws", "tune", "chains", "seed", "random_seed", "blocking", "progress_bar"}
_STATISTICS = [
    "depth",
    "diverging",
    "energy",
    "logp",
    "maxdepth_reached",
    "mean_tree_accept",
    "n_steps",
    "step_size",
]
_MOST_COMPILED = 8
_compiled: dict[Hashable, Any] = {}
"""Compiled models do not pickle, so they live here and not on an estimator."""


@dataclass(frozen=True)
class Sampler:
    """NUTS's settings. `options` go to ``nutpie.sample``."""

    draws: int
    tune: int
    chains: int
    progress: bool
    options: Mapping[str, Any]

    def run(
        self,
        structure: Hashable,
        build: Callable[[], "pm.Model"],
        data: Mapping[str, np.ndarray],
        rng: np.random.Generator,
    ) -> tuple[dict[str, np.ndarray], xr.Dataset]:
        """Return each variable's draws, shape (chain, draw, ...), and the sample statistics.

        Models with the same `structure` must differ only in `data`, the values of their
        ``pm.Data`` variables: they share one compilation.
        """
        import nutpie

        if clash := sorted(_OWN_SETTINGS & set(self.options)):
            raise ValueError(
                f"sample_kwargs cannot set {clash}: use the estimator's draws, tune, chains, "
                "progress and random_state."
            )
        steps = self.chains * (self.tune + self.draws)
        with tqdm(desc="Compiling", total=steps, leave=False, disable=not self.progress) as bar:
            compiled = _compile(structure, build)
            used = {variable.name for variable in compiled.shared_var_keys}
            bar.set_description("Sampling")
            try:
                job = nutpie.sample(
                    compiled.with_data(**{name: data[name] for name in used & set(data)}),
                    draws=self.draws,
                    tune=self.tune,
                    chains=self.chains,
                    seed=int(rng.integers(2**31 - 1)),
                    blocking=False,
                    progress_bar=False,
                    progress_callback=lambda chains: bar.update(
                        sum(chain.finished_draws for chain in chains) - bar.n
                    ),
                    progress_rate=1000,
                    **{**_DEFAULTS, **self.options},
                )
            except AttributeError as error:
                raise ValueError(f"nutpie does not accept these sample_kwargs: {error}") from error
            try:
                trace = job.wait()
            except KeyboardInterrupt:
                # Left to itself, nutpie would return a partial trace as if it were whole.
                job.cancel()
                raise
        return _arrays(trace["posterior"]), trace["sample_stats"].to_dataset()[_STATISTICS]


def _compile(structure: Hashable, build: Callable[[], "pm.Model"]) -> Any:
    import nutpie

    if structure not in _compiled:
        if len(_compiled) >= _MOST_COMPILED:
            del _compiled[next(iter(_compiled))]
        _compiled[structure] = nutpie.compile_pymc_model(build())
    return _compiled[structure]


def sample_prior(model: "pm.Model", draws: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Prior draws of every variable, the observed ones too, with shape (1, draws, ...)."""
    import pymc as pm

    variables = [*model.basic_RVs, *model.deterministics]
    values = pm.draw(variables, draws=max(draws, 2), random_seed=rng)
    return {v.name: drawn[None, :draws] for v, drawn in zip(variables, values, strict=True)}


def _arrays(group: xr.DataTree) -> dict[str, np.ndarray]:
    return {str(name): variable.to_numpy() for name, variable in group.data_vars.items()}
