"""Run a network's chains for as long as it takes their predictions to settle, within a limit."""

from typing import Any

import numpy as np

from bayesmil.data.training import Training
from bayesmil.inference.blockwise import OnSubsets
from bayesmil.inference.checks.convergence import effective_draws
from bayesmil.inference.fit import Result
from bayesmil.inference.idata import draws_dataset
from bayesmil.inference.network.chains import WARM_UP, warmed_up
from bayesmil.inference.network.objective import Objective, pass_cost
from bayesmil.inference.sampling.hamiltonian import STATISTICS
from bayesmil.runtime import progress_bar

_ROUND, _JUDGED = 50, 25
"""The run is judged after this many trajectories, by the median of this many bags."""
_ENOUGH, _OF_DRAWS = 70, 1000
"""Effective draws for a typical bag's value; in proportion if more draws are wanted."""
_FEW_DRAWS = 500
"""For fewer draws the run aims lower, down to half."""
_USUAL_LENGTH, _LONGER, _BUDGET = 125, 4, 10_000_000
"""A run is at most this many times its usual length: as often as `pass_cost` fits the budget."""


def short_run(
    objective: Objective,
    data: Training,
    starts: np.ndarray,
    draws: int,
    progress: bool,
    rng: np.random.Generator,
    **others: Any,
) -> Result:
    """The chains share the `draws`, and are thinned to them. `others` are as in `Result`."""
    model, each, scale = objective.model, -(-draws // len(starts)), max(draws / _OF_DRAWS, 1)
    cost = pass_cost(model.prior, len(objective.block.rows))
    most = _USUAL_LENGTH * np.clip(_BUDGET // cost, 1, _LONGER) * scale
    wanted = _ENOUGH * scale * np.clip(draws / _FEW_DRAWS, 0.5, 1)
    judged = np.linspace(0, len(data.y) - 1, _JUDGED).astype(int)
    records: list[dict[str, np.ndarray]] = []
    values, effective = [], 0.0
    with progress_bar(progress, "Sampling", WARM_UP + each, "draw") as bar:
        chains = warmed_up(objective, data.sources[0], starts, rng, bar.update)
        while len(records) < most and effective < wanted:
            count = max(_ROUND, each - len(records))
            bar.total = bar.n + count
            for _ in range(count):
                stats, state = chains.advance(), chains.state
                records.append(stats | model.prior.scales(state.u) | {"theta": state.theta})
                values.append(state.values[:, judged])
                bar.update()
            effective = float(np.median(effective_draws(np.transpose(values))))

    thinned = [records[k] for k in np.linspace(0, len(records) - 1, each).astype(int)]
    named = {name: np.stack([record[name] for record in thinned], axis=1) for name in records[0]}
    theta = named["theta"][:, :, None]
    return Result.of_draws(
        model,
        data,
        theta,
        named,
        groups={"sample_stats": draws_dataset({k: ((), named[k]) for k in STATISTICS}, {})},
        by_task={"effective_draws": np.array([min(effective, len(starts) * each)])},
        log_prior=model.prior.log_density(model.layout.split(theta), named),
        on_subsets=OnSubsets.of(model.function, objective.subsets, np.concatenate(theta)),
        **others,
    )
