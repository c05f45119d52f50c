"""The folds of ``bayesmil evaluate``: shuffled, given, or one for each site."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesmil.bags import Bags
from bayesmil.bags.matrices import listing
from bayesmil.bags.words import normalise
from bayesmil.cli.flags import FOLDS
from bayesmil.cli.request import fold_column
from bayesmil.data.sketches import Sketches
from bayesmil.data.units import fold_units, joined, with_units
from bayesmil.estimators.folds import Fold, check_apart, check_labels, outcome_folds
from bayesmil.io.splits import Split, splits_in, splits_of
from bayesmil.runtime import warn


def units_of(bags: Bags) -> NDArray[Any]:
    """The bags' `fold_units`. It says how many are copies of a bag with another id."""
    sketches = Sketches.of(bags)
    if count := len(set(bags.ids)) - len(set(joined(bags.ids, pairs=sketches.copies()))):
        print(f"  copies of another bag, each kept in one fold with it: {count}")
    return fold_units(with_units(bags, sketches))


def folds_of(
    model: Any,
    outcome: Any,
    bags: Bags,
    y: NDArray[Any],
    sites: Any,
    given: dict[str, Split],
    args: argparse.Namespace,
) -> list[Fold]:
    """Those `given`, one for each of the `sites`, or shuffled ones. Each can be trained on."""
    if given:
        folds = [(own.train, own.test) for own in given.values()]
    elif sites is None:
        count = count_folds(outcome, bags, y, args)
        folds = outcome_folds(outcome, bags, outcome.observed(y, bags), count, args.seed)
    else:
        folds = _site_folds(bags, y, sites)
    _check_tasks(bags, folds)
    check_labels(model, outcome, bags, outcome.for_folds(y), folds)
    return folds


def given_splits(bags: Bags, args: argparse.Namespace) -> dict[str, Split]:
    """Those of ``--split``, if any, with no patient on both sides. It says what is left out."""
    if args.split is None:
        return {}
    if fold_column(args) is None:
        found = splits_in(Path(args.split), bags)
    else:
        values = bags.covariates[name := _held_column(bags, args)]  # type: ignore[index]
        found = splits_of(values, name)
        if len(left := bags.ids[values.isna().to_numpy()]):
            warn(f"{len(left)} bags have no {name}, and are not used: {listing(left)}")
    check_apart(bags, {name: (own.train, own.test) for name, own in found.items()})
    for name, own in found.items():
        print(
            f"  split {name}: {len(own.train)} bags to train on, and {len(own.test)} to test"
            + f"; its {len(own.validation)} validation bags are not used"
            * bool(len(own.validation))
        )
    if not all(own.has_test for own in found.values()):
        print("  where a split has no test bags, its validation bags are tested")
    return found


def training_part(bags: Bags, args: argparse.Namespace) -> NDArray[Any]:
    """For ``fit --split``: the positions of the one split's training bags."""
    if len(found := given_splits(bags, args)) > 1:
        raise ValueError(
            f"--split has {len(found)} splits, and a fit takes one: give one file, or a column of "
            "train and test"
        )
    return next(iter(found.values())).train


def count_folds(outcome: Any, bags: Bags, y: NDArray[Any], args: argparse.Namespace) -> int:
    """Of two classes, each fold has both; of other labels, at least two bags or groups."""
    units = fold_units(bags)
    unit = "bag" if len(set(units)) == len(bags) else "group"
    most, counted = len(set(units)) // 2, f"there are {len(set(units))} {unit}s"
    if outcome.has_positive:
        most = min(len(set(units[y == label])) for label in (0, 1))
        counted = f"the smaller class has {most} {unit}{'s' * (most != 1)}"
    if unit == "group" and bags.groups is not None:
        counted += " (if the bags are independent, pass --group none)"
    if most < 2:
        raise ValueError(f"{', '.join(map(str, args.data))}: cannot cross-validate, as {counted}")
    count = min(FOLDS, most) if args.folds is None else args.folds
    if not 2 <= count <= most:
        raise ValueError(f"--folds must be from 2 to {most}, as {counted}")
    return count


def sites_of(bags: Bags, args: argparse.Namespace) -> NDArray[Any]:
    """Each bag's value in the column of ``--hold-out``, which was read as a covariate."""
    values = bags.covariates[_held_column(bags, args)]  # type: ignore[index]
    if (missing := values.isna().to_numpy()).any():
        raise ValueError(
            f"--hold-out needs every bag's {values.name}; {listing(bags.ids[missing])} has none"
        )
    return values.to_numpy(dtype=str)


def for_fitting(bags: Bags, units: NDArray[Any] | None, args: argparse.Namespace) -> Bags:
    """With these `units`. The column of the folds stays only if it was named a covariate."""
    named = map(normalise, [*args.covariates, *args.categorical, getattr(args, "strata", "") or ""])
    if (column := fold_column(args)) is not None and normalise(column) not in named:
        assert bags.covariates is not None
        bags = Bags(bags, covariates=bags.covariates.drop(columns=_held_column(bags, args)))
    bags._units = units
    return bags


def _held_column(bags: Bags, args: argparse.Namespace) -> str:
    assert bags.covariates is not None
    wanted = normalise(fold_column(args) or "")
    if found := [name for name in bags.covariates if normalise(name) == wanted]:
        return found[0]
    raise ValueError("--hold-out and --split take a column's name, not its number")


def _site_folds(bags: Bags, y: NDArray[Any], sites: NDArray[Any]) -> list[Fold]:
    """A group that has a bag at the held-out site is not trained on at all."""
    units, folds = fold_units(bags), []
    for site in np.unique(sites).tolist():
        train = np.flatnonzero(~np.isin(units, units[sites == site]))
        if len(set(y[train].tolist())) < 2:
            fewer = len(train) < np.count_nonzero(sites != site)
            also = ", less those of its patients and its copies," if fewer else ""
            raise ValueError(f"cannot hold out {site!r}, as the other bags{also} lack a class")
        folds.append((train, np.flatnonzero(sites == site)))
    return folds


def _check_tasks(bags: Bags, folds: list[Fold]) -> None:
    if bags.tasks is not None:
        for train, _ in folds:
            if len(unseen := np.setdiff1d(bags.tasks, bags.tasks[train])):
                raise ValueError(
                    f"cannot cross-validate task '{unseen[0]}', as all its bags fall in one fold"
                )
