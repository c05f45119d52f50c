"""Run chains until ArviZ would trust them, within a limit."""

from collections.abc import Callable

import numpy as np
from tqdm import tqdm

from bayesmil.inference.checks.mixing import LEAST_ESS, MOST_DIVERGENT, MOST_RHAT, Mixing
from bayesmil.inference.sampling.hamiltonian import Chains, State
from bayesmil.models.layout import Named

_GROWTH = 1.25, 2.5
"""A run that falls short grows by what its ESS lacks, within these factors."""
_MARGIN = 1.03
"""On the ESS, for the rounding between the values judged here and those in `idata_`."""


def run(
    chains: Chains,
    record: Callable[[State], Named],
    judge: Callable[[Named], Mixing],
    *,
    draws: int,
    kept: int,
    longest: int,
    bar: tqdm,
    enough: int = LEAST_ESS,
) -> tuple[Named, int]:
    """`kept` evenly spaced records with their statistics, by (chain, draw); and the run's length.

    It takes `draws` trajectories, and then more, up to `longest`, until its `judge` is satisfied.
    So few draws that they could hardly have `enough` ESS need half their number. If too many
    diverge, it starts again with shorter steps.
    """
    wanted = min(enough, len(chains.state.u) * kept / 2)
    most_rhat = 1 + (MOST_RHAT - 1) * LEAST_ESS / wanted
    found: dict[str, np.ndarray] = {}
    done, length = 0, draws
    while True:
        bar.total = bar.n + length - done
        places = np.arange(1, kept + 1) * length // kept
        count = np.count_nonzero(places <= done)
        for values in found.values():
            values[:, :count] = values[:, np.linspace(0, kept - 1, count).astype(int)]
        for step in range(done + 1, length + 1):
            stats = chains.advance()
            if step == places[count]:
                for name, values in {**record(chains.state), **stats}.items():
                    if name not in found:
                        found[name] = np.empty_like(
                            values, shape=(len(values), kept, *values.shape[1:])
                        )
                    found[name][:, count] = values
                count += 1
            bar.update()
        if found["diverging"].mean() > MOST_DIVERGENT and longest - length >= draws:
            chains.shorten()
            found, done, length, longest = {}, 0, draws, longest - length
            continue
        if (done := length) >= longest:
            return found, done
        mixing = judge(found)
        lack = max(_MARGIN * wanted / max(mixing.ess, 1), (mixing.rhat - 1) / (most_rhat - 1))
        if lack <= 1:
            return found, done
        bar.set_description(f"Sampling on (least ESS {mixing.ess:.0f})", refresh=False)
        length = min(int(np.ceil(length * np.clip(1.1 * lack, *_GROWTH))), longest)
