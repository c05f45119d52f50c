"""Join the slides, or photographs, of each patient into one bag."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesmil.bags.container import Bags, fields_of
from bayesmil.bags.fields import take
from bayesmil.bags.stored import StoredBag


@dataclass(frozen=True, eq=False)
class _Joined(StoredBag):
    """Bags on disk, end to end. A run of instances is read from those files that hold it."""

    parts: tuple[Any, ...]
    shape: tuple[int, int]

    def __getitem__(self, rows: slice) -> np.ndarray:
        (start, stop, _), pieces = rows.indices(self.shape[0]), []
        for part in self.parts:
            if start < part.shape[0] and stop > 0:
                pieces.append(part[max(start, 0) : min(stop, part.shape[0])])
            start, stop = start - part.shape[0], stop - part.shape[0]
        return np.concatenate(pieces or [np.empty((0, self.shape[1]))])


def by_patient(bags: Bags, patients: Any) -> tuple[Bags, np.ndarray]:
    """A bag for each patient and task, and the position in `bags` of each one's first slide.

    All else that is known of a patient is that of the first slide.
    """
    if patients is None:
        return bags, np.arange(len(bags))
    names = np.array(list(patients))
    keys = [names] if bags.tasks is None else [names, bags.tasks]
    owner = pd.factorize(pd.MultiIndex.from_arrays(keys))[0]
    members = np.split(np.argsort(owner, kind="stable"), np.bincount(owner).cumsum()[:-1])
    first = np.array([own[0] for own in members])
    fields = {name: take(values, first) for name, values in fields_of(bags).items()}
    fields["ids"] = names[first]
    fields["slides"] = [
        pd.Categorical.from_codes(np.arange(len(own)).repeat(bags.sizes[own]), bags.ids[own])
        for own in members
    ]
    if bags.boxes is not None:
        fields["boxes"] = [np.concatenate(take(bags.boxes, own)) for own in members]
    items = [_end_to_end(take(bags._items, own)) for own in members]
    joined = Bags(items, **fields, feature_names=bags.feature_names, padded=False)
    joined.encoder, joined._microns = bags.encoder, dict(bags._microns)
    if notes := bags._notes:
        rows = (np.concatenate([notes[k].rows for k in own]) for own in members)
        joined._notes = [notes[0]._replace(rows=own) for own in rows]
    return joined, first


def slides_of(bags: Bags, k: int) -> list[Any]:
    """The names of the slides in bag `k`; or just None, if it is one slide itself."""
    return [None] if bags.slides is None else bags.slides[k].unique().tolist()


def on_slide(bags: Bags, k: int, slide: Any) -> np.ndarray:
    """Which instances of bag `k` are from `slide`: all, if the bag is one slide itself."""
    if bags.slides is None:
        return np.full(bags.sizes[k], True)
    return np.asarray(bags.slides[k]).astype(str) == str(slide)


def _end_to_end(parts: list[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    if isinstance(parts[0], StoredBag):
        return _Joined(tuple(parts), (sum(part.shape[0] for part in parts), parts[0].shape[1]))
    return sparse.vstack(parts, "csr") if sparse.issparse(parts[0]) else np.concatenate(parts)
