"""The folds of ``bayesmil evaluate``: shuffled, or one for each site."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from bayesmil.bags import Bags
    from bayesmil.estimators.folds import Fold

FOLDS = 10


def shuffled_folds(bags: Bags, y: NDArray[Any], args: argparse.Namespace) -> list[Fold]:
    from bayesmil.estimators.folds import make_folds

    folds = make_folds(bags, y, cv=count_folds(bags, y, args), random_state=args.seed)
    _check_tasks(bags, folds)
    return folds


def count_folds(bags: Bags, y: NDArray[Any], args: argparse.Namespace) -> int:
    from bayesmil.estimators.folds import fold_units

    most = min(len(set(fold_units(bags)[y == label])) for label in (0, 1))
    unit = "bag" if bags.groups is None else "group"
    counted = f"the smaller class has {most} {unit}{'s' * (most != 1)}"
    if most < 2:
        raise ValueError(f"{', '.join(map(str, args.data))}: cannot cross-validate, as {counted}")
    count = min(FOLDS, most) if args.folds is None else args.folds
    if not 2 <= count <= most:
        raise ValueError(f"--folds must be from 2 to {most}, as {counted}")
    return count


def sites_of(bags: Bags, args: argparse.Namespace) -> NDArray[Any]:
    """Each bag's value in the column of ``--hold-out``, which was read as a covariate."""
    from bayesmil.bags.matrices import listing

    values = bags.covariates[_held_column(bags, args)]  # type: ignore[index]
    if (missing := values.isna().to_numpy()).any():
        raise ValueError(
            f"--hold-out needs every bag's {values.name}; {listing(bags.ids[missing])} has none"
        )
    return values.to_numpy(dtype=str)


def without_sites(bags: Bags, args: argparse.Namespace) -> Bags:
    """The column of ``--hold-out`` stays a covariate only if it was also named as one."""
    from bayesmil.bags import Bags
    from bayesmil.bags.words import normalise

    if args.hold_out is None or normalise(args.hold_out) in map(
        normalise, [*args.covariates, *args.categorical]
    ):
        return bags
    assert bags.covariates is not None
    return Bags(bags, covariates=bags.covariates.drop(columns=_held_column(bags, args)))


def _held_column(bags: Bags, args: argparse.Namespace) -> str:
    from bayesmil.bags.words import normalise

    assert bags.covariates is not None
    wanted = normalise(args.hold_out)
    if found := [name for name in bags.covariates if normalise(name) == wanted]:
        return found[0]
    raise ValueError("--hold-out takes a column's name, not its number")


def site_folds(bags: Bags, y: NDArray[Any], sites: NDArray[Any]) -> list[Fold]:
    """A group that has a bag at the held-out site is not trained on at all."""
    import numpy as np

    from bayesmil.estimators.folds import fold_units

    units, folds = fold_units(bags), []
    for site in np.unique(sites).tolist():
        train = np.flatnonzero(~np.isin(units, units[sites == site]))
        if len(set(y[train])) < 2:
            raise ValueError(f"cannot hold out {site!r}, as the other bags lack a class")
        folds.append((train, np.flatnonzero(sites == site)))
    _check_tasks(bags, folds)
    return folds


def _check_tasks(bags: Bags, folds: list[Fold]) -> None:
    import numpy as np

    if bags.tasks is not None:
        for train, _ in folds:
            if len(unseen := np.setdiff1d(bags.tasks, bags.tasks[train])):
                raise ValueError(
                    f"cannot cross-validate task '{unseen[0]}', as all its bags fall in one fold"
                )
