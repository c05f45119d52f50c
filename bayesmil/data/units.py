"""Which bags are not independent, and so must stay on one side of every split."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from bayesmil.bags import Bags
from bayesmil.bags.covariates import level_keys
from bayesmil.bags.names import barcode_patients, suggested_patients
from bayesmil.data.sketches import Sketches


def fold_units(bags: Bags) -> np.ndarray:
    """A number for each bag, which those of one patient, and those of the same content, share.

    The patient is the group; or without groups, the id or the part of it that suggests one.
    """
    units = with_units(bags)._units
    assert units is not None
    return units


def with_units(bags: Bags, sketches: Sketches | None = None) -> Bags:
    """The same bags, which remember their `fold_units`. Finding those takes a pass."""
    if bags._units is not None:
        return bags
    patients = [suggested_patients(bags.ids)] if bags.groups is None else _of_groups(bags)
    barcodes = barcode_patients(bags.ids).astype(object)
    others = ~pd.Series(barcodes).str.startswith("TCGA-").to_numpy(dtype=bool)
    barcodes[others] = np.flatnonzero(others)  # Ids may repeat in different groups.
    known = bags[:]
    known._units = joined(*patients, barcodes, pairs=(sketches or Sketches.of(bags)).copies())
    if bags.groups is not None:  # Numbered in the groups' order, on which shuffled folds depend.
        rank = pd.Series(np.unique(bags.groups, return_inverse=True)[1])
        known._units = rank.groupby(known._units).transform("min").to_numpy()
    return known


def _of_groups(bags: Bags) -> list[np.ndarray]:
    """Where only some bags have a group, the others bear their id, and go where that points."""
    groups, ids = level_keys(bags.groups), level_keys(bags.ids)
    if (lacking := groups == ids).all() or not lacking.any() or bags.tasks is None:
        return [groups]
    suggested = level_keys(suggested_patients(bags.ids))
    namesakes = np.where(np.isin(ids, ids[lacking]), ids, groups)
    return [groups, np.where(lacking, suggested, groups), namesakes]


def joined(*partitions: np.ndarray, pairs: np.ndarray | None = None) -> np.ndarray:
    """Numbers for the finest partition that keeps each given one's parts, and the pairs, whole."""
    count, links = len(partitions[0]), [] if pairs is None else [pairs]
    for codes in (pd.factorize(names)[0] for names in partitions):
        first = np.unique(codes, return_index=True)[1]
        links.append(np.column_stack([np.arange(count), first[codes]]))
    ends = np.vstack(links).T
    return connected_components(coo_array((np.ones(ends.shape[1]), ends), (count, count)), False)[1]


def are_alone(units: np.ndarray) -> np.ndarray:
    """Which bags share their unit with no other."""
    return ~pd.Series(units).duplicated(keep=False).to_numpy()
