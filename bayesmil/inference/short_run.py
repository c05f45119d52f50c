"""Run a few chains for as long as it takes their predictions to settle, within a limit."""

from typing import Any

import numpy as np
import xarray as xr

from bayesmil.data.training import Training
from bayesmil.inference.blockwise import OnSubsets
from bayesmil.inference.checks.convergence import effective_draws
from bayesmil.inference.fit import Fit
from bayesmil.inference.hamiltonian import Chains
from bayesmil.models.model import Model
from bayesmil.runtime import progress_bar

CHAINS = 4
_ROUND = 50
"""The run is judged after this many sweeps."""
_ENOUGH, _OF_DRAWS = 70, 1000
"""Effective draws for a typical bag's value; in proportion if more draws are wanted."""
_FEW_DRAWS = 500
"""For fewer draws the run aims lower, down to half."""
_JUDGED, _LEAST_JUDGED = 25, 7
"""Bags, in all and of each task: enough to find the median of their effective draws."""


def short_run(
    model: Model[Any], data: Training, chains: Chains, draws: int, progress: bool, **others: Any
) -> Fit:
    """A fit of one chain of `draws`: the thinned `chains`, end to end. `others` are as in `Fit`."""
    n_chains, warm_up = len(chains.state.u), chains.warm_up_sweeps
    each, scale = -(-draws // n_chains), max(draws / _OF_DRAWS, 1)
    most = chains.most_sweeps(data) * scale
    wanted = _ENOUGH * scale * np.clip(draws / _FEW_DRAWS, 0.5, 1)
    ends, count = (
        np.cumsum([0, *map(len, data.labels)]),
        max(_JUDGED // len(data.tasks), _LEAST_JUDGED),
    )
    judged = np.linspace(ends[:-1], ends[1:] - 1, count).astype(int).T
    records: list[dict[str, np.ndarray]] = []
    values, effective = [], np.zeros(len(judged))
    with progress_bar(progress, "Sampling", warm_up + each, "sweep") as bar:
        chains.warm_up(bar.update)
        while len(records) < most and effective.min() < wanted:
            sweeps = max(_ROUND, each - len(records))
            bar.total = warm_up + len(records) + sweeps
            for _ in range(sweeps):
                rate = chains.sweep()
                records.append(chains.record() | {"acceptance_rate": rate})
                values.append(chains.state.values[:, judged])
                bar.update()
            effective = np.median(effective_draws(np.transpose(values, (2, 3, 1, 0))), axis=1)

    thinned = [records[k] for k in np.linspace(0, len(records) - 1, each).astype(int)]
    named = {
        name: np.stack([record[name] for record in thinned], axis=1) for name in records[0]
    } | {"run": np.repeat(np.arange(n_chains)[:, None], each, axis=1)}
    named = {name: v.reshape(1, -1, *v.shape[2:])[:, :draws] for name, v in named.items()}
    stats = {name: (("chain", "draw"), named[name]) for name in ("acceptance_rate", "run")}
    groups = {"sample_stats": xr.Dataset(stats, {"chain": [0], "draw": np.arange(draws)})}
    p = {name: named[name] for name in model.layout.dims}
    theta = model.layout.join(p)
    return Fit.of_draws(
        model,
        data,
        chains.on_all_instances(theta[0])[None],
        named,
        groups=groups | others.pop("groups", {}),
        by_task={"effective_draws": effective.clip(max=draws)},
        log_prior=model.prior.log_density(p, named),
        on_subsets=OnSubsets.of(model.function, chains.subsets, theta[0]),
        **others,
    )
