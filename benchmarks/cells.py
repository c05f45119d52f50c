"""Time and memory of the commands on many sparse cells."""

from contextlib import chdir
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.growth import apart, measured, peak
from benchmarks.harness import Context, markdown_table, target

DONORS, GENES, FILLED = 100, 2_000, 0.1
KINDS, MARKERS = 5, 20
_ROLES = "cells.h5ad --bag donor"
COMMANDS = {
    "fit --inference laplace": f"fit {_ROLES} --label status --inference laplace -o model.nc",
    "predict --instances": f"predict model.nc {_ROLES} -o donors.csv --instances cells.csv",
}
_DEFAULT = f"fit {_ROLES} --label status --by cell_type -o default.nc"


def run(context: Context) -> dict[str, str]:
    sizes = [(400, 20)] if context.quick else [(n, GENES) for n in (125_000, 250_000, 500_000)]
    found = context.map(costs, sizes, label="cells")
    for name in COMMANDS:
        growth = found[-1][name][0] / found[0][name][0] * sizes[0][0] / sizes[-1][0]
        target(f"{name}: under 2 GB", found[-1][name][1] < 2_000)
        target(f"{name}: time grows no faster than the cells, within a fifth", growth < 1.2)
    rows = [
        [f"{cells:,}", *("{:.0f} s, {:,.0f} MB".format(*own[name]) for name in COMMANDS)]
        for (cells, _), own in zip(sizes, found, strict=True)
    ]
    rows = [[*row, ""] for row in rows]
    if not context.quick:
        ((seconds, held),) = context.map(default_cost, sizes[-1:], label="default fit")
        target("the default fit: under 2 GB", held < 2_000)
        rows[-1][-1] = f"{seconds:.0f} s, {held:,.0f} MB"
    header = ["cells", *(f"`{name}`" for name in [*COMMANDS, "fit --by cell_type"])]
    return {"cells": markdown_table(header, rows)}


def costs(cells: int, genes: int) -> dict[str, tuple[float, float]]:
    """Each command's CPU seconds, and the peak of its whole process in megabytes."""
    with TemporaryDirectory() as folder, chdir(folder):
        apart(write, cells, genes)
        return {name: apart(_whole, line) for name, line in COMMANDS.items()}


def default_cost(cells: int, genes: int) -> tuple[float, float]:
    """The same for the default fit, which samples, with its summary by kind."""
    with TemporaryDirectory() as folder, chdir(folder):
        apart(write, cells, genes)
        return apart(_whole, _DEFAULT)


def _whole(line: str) -> tuple[float, float]:
    return measured(line)[0], peak()


def write(cells: int, genes: int) -> None:
    """In every other donor, half the cells of one kind have more of twenty genes."""
    import anndata

    rng = np.random.default_rng(0)
    donor, kind = rng.permutation(np.arange(cells) % DONORS), rng.integers(KINDS, size=cells)
    changed = (donor % 2 == 1) & (kind == 0) & (rng.random(cells) < 0.5)
    rates = -np.log(1 - FILLED) * rng.lognormal(-0.125, 0.5, (KINDS, genes))
    own, parts = rng.lognormal(0, 0.1, (DONORS, genes)), []
    for rows in np.array_split(np.arange(cells), cells // 5_000 + 1):
        expected = rates[kind[rows]] * own[donor[rows]]
        expected[:, :MARKERS] += changed[rows, None]
        parts.append(sparse.csr_matrix(rng.poisson(expected), dtype=np.float32).log1p())
    obs = pd.DataFrame({"donor": donor, "status": donor % 2, "cell_type": kind})
    anndata.AnnData(sparse.vstack(parts), obs.rename(index="cell{}".format)).write_h5ad(
        "cells.h5ad"
    )
