"""Recognise training bags and patients, from digests that are tied to nothing else."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from hashlib import blake2b
from typing import Self

import numpy as np

from bayesmil.bags import Bags
from bayesmil.bags.covariates import level_keys
from bayesmil.bags.names import barcode_patients, beginnings, is_numbering, suggested_patients
from bayesmil.data.sketches import Sketches

_CELL = 6
"""In tolerances. A copy then lies near the edge of its cell in about four of twelve directions."""
MAYBE = "?"
"""Marks an alias that is looked up among the training bags', but is never kept itself."""
_NUMBERED = "#"
"""Marks an id that only counts the bags, so that it is not taken for a patient's number."""


@dataclass(frozen=True)
class Seen:
    """The sorted digests of the cells that the bags' sketches lie in."""

    gain: np.ndarray
    tolerance: float
    contents: np.ndarray

    @classmethod
    def of(cls, sketches: Sketches) -> Self:
        return cls(sketches.gain, sketches.tolerance, np.empty(0, np.int64)).extended(sketches)

    def extended(self, sketches: Sketches) -> Self:
        """With more bags, sketched under the same gain."""
        cells = np.floor(sketches.values / (_CELL * self.tolerance))
        digests = _mixed(np.column_stack([cells, sketches.sizes]))
        return replace(self, contents=np.union1d(self.contents, digests))

    def has_content(self, bags: Bags) -> np.ndarray:
        """Which bags have the values of a training bag, up to rounding."""
        values = Sketches.of(bags, self.gain).values / (_CELL * self.tolerance)
        found = np.zeros(len(bags), bool)
        for k, ends in enumerate(np.floor(values[:, None] + [[-1 / _CELL], [1 / _CELL]])):
            cells = np.append(ends[0], bags.sizes[k])[None]
            for axis in np.flatnonzero(ends[0] != ends[1]):
                cells = np.vstack([cells, cells + (np.arange(cells.shape[1]) == axis)])
            places = np.searchsorted(self.contents, digests := _mixed(cells))
            found[k] = (self.contents.take(places, mode="clip") == digests).any()
        return found


def name_digests(bags: Bags) -> np.ndarray:
    """Of the bags' ids, groups and slides, and of the patients that their ids show."""
    ids = level_keys(bags.ids)
    if bags.slides is None and is_numbering(bags.ids):
        ids = np.char.add(_NUMBERED, ids)
    names = (name for own in _patients(bags) for name in own if not name.startswith(MAYBE))
    return np.unique(_digests([*ids, *names]))


def namesakes(digests: np.ndarray, bags: Bags) -> np.ndarray:
    """Which bags have the id of a training bag."""
    ids = level_keys(bags.ids)
    return np.isin([_digests(ids), _digests(np.char.add(_NUMBERED, ids))], digests).any(axis=0)


def of_training_patients(digests: np.ndarray, bags: Bags, *, ids_are_patients: bool) -> np.ndarray:
    """Which bags share a name with a training bag. Ids that only count the bags say nothing."""
    known = set(digests.tolist())
    names = zip(_patients(bags), map(beginnings, level_keys(bags.ids)), strict=True)
    digested = (_digests(name.removeprefix(MAYBE) for name in (*a, *b)) for a, b in names)
    found = np.array([not known.isdisjoint(own.tolist()) for own in digested])
    return found | namesakes(digests, bags) & (ids_are_patients or not is_numbering(bags.ids))


def _patients(bags: Bags) -> list[list[str]]:
    """For each bag, all that names where it is from, but for its id."""
    shown = barcode_patients(bags.ids) if bags.groups is not None else suggested_patients(bags.ids)
    columns = [level_keys(own) for own in (shown, bags.groups) if own is not None]
    found = [[*{*own} - {name}] for name, *own in zip(level_keys(bags.ids), *columns, strict=True)]
    for own, name, others in zip(found, level_keys(bags.ids), bags._aliases or (), strict=False):
        own += [other for other in others if other != name]
    for own, slides in zip(found, bags.slides or (), strict=False):
        own += [] if is_numbering(names := np.array(slides.unique())) else [*level_keys(names)]
    return found


def _digests(names: Iterable[str]) -> np.ndarray:
    digests = (blake2b(name.encode(errors="replace"), digest_size=6).digest() for name in names)
    return np.array([*map(int.from_bytes, digests)], dtype=np.int64)


def _mixed(cells: np.ndarray) -> np.ndarray:
    """A 48-bit digest of each row of whole numbers."""
    return _digests(row.tobytes().hex() for row in cells.astype("<i8"))
