"""The public benchmark sets, read from ``../shared/data/benchmarks`` beside the checkout.

Each is an ``.npz`` file with ``X`` (instances x features, a bag's rows together), ``sizes``
(instances per bag) and ``y`` (0 or 1 per bag).

=====================  ==============================================
musk1, musk2           Dietterich, Lathrop and Lozano-Perez, 1997
elephant, tiger, fox   Andrews, Tsochantaridis and Hofmann, 2002
ucsb                   Kandemir, Zhang and Hamprecht, 2014
dr                     Venkatesan, Chandakkar and Li, 2015
birds                  Briggs et al., 2012
=====================  ==============================================

The cohorts in ``../shared/data/studies`` have the same arrays, and are for non-commercial academic
use only. tcga_lung and tcga_kidney are The Cancer Genome Atlas's slides, embedded by Chen et al.
(HIPT, 2022); tcr_thyroid has the T-cell receptors of Xu et al. (2022).
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.model_selection import KFold, StratifiedKFold

from bayesmil.bags import Bags

FOLDER = Path(__file__).resolve().parents[2] / "shared" / "data" / "benchmarks"
SEVEN_SETS = ("musk1", "musk2", "elephant", "tiger", "fox", "ucsb", "dr")
STUDIES = ("tcga_lung", "tcga_kidney", "tcr_thyroid")
_OF_SLIDES = "patients", "site", "time", "event", "survival_fold"


class MissingDataError(FileNotFoundError):
    """A public data set is not beside the checkout."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """One benchmark set. For birds, `y` has a column for each species named in `tasks`."""

    name: str
    bags: Bags
    y: NDArray[np.int64]
    is_test: NDArray[np.bool_] | None = None
    tasks: tuple[str, ...] = ()
    splits: NDArray[np.int64] | None = None
    """A row for each published split: 1 for training, 2 for validation and 3 for testing."""
    slides: Any = None
    """A table of each slide's patient, site, follow-up and fold for survival."""

    def folds(self, seed: int = 0) -> list[tuple[NDArray[np.intp], NDArray[np.intp]]]:
        """Return (train, test) indices: 10 shuffled, stratified folds, or 4 for ucsb.

        A set with published splits has those, whatever the seed.
        The birds' folds are not stratified:
        they split the recordings, so that a test recording is in no species' training bags.
        """
        if self.splits is not None:
            return [(np.flatnonzero(row == 1), np.flatnonzero(row == 3)) for row in self.splits]
        if self.is_test is not None:
            return [(np.flatnonzero(~self.is_test), np.flatnonzero(self.is_test))]
        splitter = KFold if self.tasks else StratifiedKFold
        n_folds = 4 if self.name == "ucsb" else 10
        return list(splitter(n_folds, shuffle=True, random_state=seed).split(self.y, self.y))


def load(name: str) -> Dataset:
    """Read one of `SEVEN_SETS` or `STUDIES`, or ``"birds"``."""
    if name not in (known := (*SEVEN_SETS, "birds", *STUDIES)):
        raise ValueError(f"No benchmark set is called {name!r}: use one of {known}.")
    path = (FOLDER.with_name("studies") if name in STUDIES else FOLDER) / f"{name}.npz"
    if not path.is_file():
        raise MissingDataError(f"{path} is missing; benchmarks/data.py describes it.")
    with np.load(path) as file:
        return Dataset(
            name=name,
            bags=Bags(np.split(file["X"], np.cumsum(file["sizes"])[:-1])),
            y=file["y"].astype(np.int64),
            is_test=file.get("is_test"),
            tasks=tuple(map(str, file.get("tasks", ()))),
            splits=file.get("split"),
            slides=pd.DataFrame({key: file[key] for key in _OF_SLIDES if key in file}),
        )
