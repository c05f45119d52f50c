"""`Bags`: a sequence of instance matrices that keeps what is known about each bag."""

import copy
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Self, overload

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesmil.bags.coerce import as_arrays
from bayesmil.bags.covariates import in_order_of
from bayesmil.bags.display import of_bags
from bayesmil.bags.fields import (
    FIELDS,
    check_boxes,
    check_slides,
    checked_fields,
    joined_fields,
    take,
)
from bayesmil.bags.frames import split_frame
from bayesmil.bags.indexed import align_indices, is_indexed, is_named
from bayesmil.bags.matrices import Matrix, as_matrices, check_names, match_names
from bayesmil.bags.notes import Notes, kinds_in, notes_of
from bayesmil.bags.padding import trimmed, unpadded
from bayesmil.bags.stored import StoredBag
from bayesmil.bags.words import normalise

_BY_BAG = ("_padded_to", "_aliases", "_notes")
_CARRIED = (*_BY_BAG, "_microns", "encoder")
"""What stays with the same bags, beside their `FIELDS`."""


class Whole(NamedTuple):
    """The large `bag` from which blocks of instances are cut, and what was `found` of all of it."""

    bag: "Bags"
    found: dict[Hashable, Any]
    start: int
    """The position in it of this block's first instance."""


class Bags:
    """A sequence of bags, each a matrix of shape (instances, features).

    Indexing with an integer gives one bag's matrix. Indexing with a slice, an index array or a
    mask gives a new `Bags` with the matching ids, tasks, groups and so on, so all of these pass
    through scikit-learn's splitters. Floating-point arrays are held by reference, never copied.

    Parameters
    ----------
    arrays : iterable of 2-D arrays, DataFrames or SciPy sparse matrices
        One per bag. DataFrames are aligned by column name.
    ids : array-like of shape (n_bags,), optional
        A name for each bag. The default is its position.
    tasks : array-like of shape (n_bags,), optional
        The task that each bag's label belongs to.
    groups : array-like of shape (n_bags,), optional
        The patient, or other unit, whose bags must stay in one fold.
    boxes : sequence of integer arrays of shape (instances, 4), optional
        Each instance's top, left, bottom and right in its image.
    slides : sequence of array-likes of shape (instances,), optional
        The slide or photograph that each instance is from, if a bag joins several.
    covariates : DataFrame, optional
        A row for each bag, of numbers, text or categoricals, such as age and site. Every estimator
        adds their effects to the bag's instance logits. Rows are matched to `ids` if those are
        their index, and otherwise by position. An index that may be either is an error.
    feature_names : sequence of str, optional
        Estimators match named features by name, in any order.
    padded : bool, optional
        Whether the bags end in rows of zeros or NaN that are no instances. Such rows are
        left out, with their boxes and slides. By default the values and the places of the rows
        decide, and a warning says if any are left out.

    Attributes
    ----------
    ids, tasks, groups, boxes, slides, covariates, feature_names
        As given; None where absent, except `ids`.
    sizes : ndarray of shape (n_bags,)
        The number of instances in each bag.
    n_features : int
    encoder : str or None
        What made the features, if slides' files name it; or their place in an AnnData object.
        A model refuses the bags of another encoder than its training bags'. If that is another
        name for the same one, set this to None.

    Examples
    --------
    >>> bags = Bags([np.zeros((3, 2)), np.ones((1, 2))], ids=["a", "b"])
    >>> bags[[1]].ids.tolist(), bags.sizes.tolist()
    (['b'], [3, 1])
    """

    ids: np.ndarray
    tasks: np.ndarray | None
    groups: np.ndarray | None
    boxes: list[np.ndarray] | None
    slides: list[pd.Categorical] | None = None
    covariates: pd.DataFrame | None = None
    feature_names: np.ndarray | None
    encoder: str | None = None
    _items: list[Matrix]
    _cut_from: "Whole | None" = None
    _padded_to: np.ndarray | None = None
    """If padding was left out, each bag's size with it. Annotations may still cover it."""
    _aliases: list[list[str]] | None = None
    """What else a file calls each bag's patient: see `bayesmil.io.grouping.aliases`."""
    _notes: list[Notes] | None = None
    _microns: Mapping[str, float] = {}
    """For each slide whose boxes are not in pixels: the micrometres in their unit."""
    _weights: np.ndarray | None = None
    """Within a fit, its `sample_weight`. It follows the bags through indexing."""
    _units: np.ndarray | None = None
    """Once they are known, the bags' `bayesmil.data.units.fold_units`. They follow too."""

    def __init__(
        self,
        arrays: Iterable[Any],
        *,
        ids: ArrayLike | None = None,
        tasks: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        boxes: Sequence[ArrayLike] | None = None,
        slides: Sequence[ArrayLike] | None = None,
        covariates: Any = None,
        feature_names: Iterable[Hashable] | None = None,
        padded: bool | None = None,
    ) -> None:
        given = {"ids": ids, "tasks": tasks, "groups": groups, "boxes": boxes, "slides": slides}
        known = arrays.ids if ids is None and isinstance(arrays, Bags) else ids
        given["covariates"] = in_order_of(known, covariates)
        self.encoder = None
        if isinstance(arrays, Bags):
            given = fields_of(arrays) | {k: v for k, v in given.items() if v is not None}
            feature_names = arrays.feature_names if feature_names is None else feature_names
            self._carry(arrays)
            padded, arrays = bool(padded), arrays._items
        items = list(arrays)
        if not items:
            raise ValueError("There are no bags: at least one is needed.")
        vars(self).update(checked_fields(given, len(items)))
        items, names = as_matrices(items, self.ids, feature_names)
        self._items = items
        if padded is None or padded:
            self._items = unpadded(items, self.ids, self.boxes, stated=bool(padded))
        self.sizes = np.array([item.shape[0] for item in self._items])
        if self._items is not items:
            self._padded_to = full = np.array([item.shape[0] for item in items])
            self.boxes = trimmed(self.boxes, full, self.sizes)
            self.slides = trimmed(self.slides, full, self.sizes)
        self.n_features: int = self._items[0].shape[1]
        self.feature_names = None if names is None else check_names(names, self.n_features)
        check_boxes(self.boxes, self.ids, self.sizes)
        check_slides(self.slides, self.ids, self.sizes)

    @classmethod
    def from_frame(
        cls,
        frame: pd.DataFrame,
        *,
        bag: Hashable | list[Hashable],
        label: Hashable | None = None,
        task: Hashable | None = None,
        group: Hashable | None = None,
        features: Sequence[Hashable] | None = None,
    ) -> tuple[Self, np.ndarray | None]:
        """Gather a long table, with one row per instance, into bags.

        A bag's rows need not be adjacent. Bags come in order of first appearance, and the same id
        under two tasks makes two bags.

        Parameters
        ----------
        frame : DataFrame
        bag, label, task, group : column names
            `bag` may list several. Without `group`, a patient's column gives the groups; False says
            that the bags are independent.
        features : sequence of column names, optional
            The default is every other column, but for CellProfiler's metadata and positions.

        Returns
        -------
        bags : Bags
        y : ndarray of shape (n_bags,), or None if no `label` column is named
        """
        arrays, names, columns, rows = split_frame(
            frame, {"bag": bag, "label": label, "task": task, "group": group}, features
        )
        bags = cls(
            arrays,
            ids=columns["bag"],
            tasks=columns.get("task"),
            groups=columns.get("group"),
            feature_names=names,
        )
        used = {*map(str, frame if names is None else names)}
        others = {str(name): own for name, own in frame.items() if str(name) not in used}
        ends = np.cumsum([0, *map(len, arrays)])[:-1]  # Padding is no instance.
        kept = np.concatenate([rows[a : a + n] for a, n in zip(ends, bags.sizes, strict=True)])
        bags._notes = notes_of(pd.DataFrame(kinds_in(others)), kept, bags.sizes)
        return bags, columns.get("label")

    @classmethod
    def from_anndata(
        cls,
        adata: Any,
        *,
        bag: str | list[str],
        label: str | list[str] | None = None,
        task: str | None = None,
        group: str | Literal[False] | None = None,
        covariates: str | Sequence[str] = (),
        layer: str | None = None,
        obsm: str | None = None,
        features: Sequence[str] | None = None,
    ) -> tuple["Bags", Any]:
        """Gather single cells into bags, such as one for each donor. Sparse values stay sparse.

        Tables of instances then have each cell's `name`, and `instance_summary` may go by any
        column of ``obs``.

        Parameters
        ----------
        adata : anndata.AnnData
            In memory, or backed.
        bag, label, task, group : columns of ``obs``
            As for `bayesmil.read_bags`, but the labels stay as they are written.
        covariates : columns of ``obs``
            Each must have one value in a bag.
        layer, obsm : str, optional
            The key of the features, in place of ``X``.
        features : sequence of str, optional
            The genes to keep. The default is all.

        Returns
        -------
        bags : Bags
        y : ndarray of shape (n_bags,), or None if no `label` column is named
        """
        from bayesmil.io.cells import from_anndata

        roles = {"bag": bag, "label": label or False, "task": task, "group": group}
        return from_anndata(
            adata, **roles, covariates=covariates, layer=layer, obsm=obsm, features=features
        )

    @classmethod
    def from_tasks(cls, data: Mapping[Any, tuple[Any, ArrayLike]]) -> tuple["Bags", np.ndarray]:
        """Join data sets into one, each as a task.

        Named features are aligned to the first data set's. Arrays are held by reference, so the
        same bags can be given under several tasks, with other labels, at no cost in memory.

        Parameters
        ----------
        data : mapping from a task's name to its ``(X, y)``

        Returns
        -------
        bags : Bags
        y : ndarray of shape (n_bags,)
        """
        if not data:
            raise ValueError("There are no tasks: at least one is needed.")
        parts: list[Bags] = []
        for name, (X, y) in data.items():
            part = as_bags(X)
            part = _like(part, parts[0] if parts else part, f"Task {name!r}")
            if np.shape(y) != (len(part),):
                raise ValueError(
                    f"Task {name!r} has {len(part)} bags, but y has shape {np.shape(y)}."
                )
            parts.append(part)
        fields = joined_fields([fields_of(part) for part in parts])
        fields["tasks"] = [name for name, part in zip(data, parts, strict=True) for _ in part.ids]
        items = [item for part in parts for item in part._items]
        labels = np.concatenate([np.asarray(y) for _, y in data.values()])
        bags = Bags(items, **fields, feature_names=parts[0].feature_names, padded=False)
        bags._aliases = [own for part in parts for own in part._aliases or [[]] * len(part)]
        if all(part._notes for part in parts):
            bags._notes = [own for part in parts for own in part._notes or ()]
        bags._microns = {name: own for part in parts for name, own in part._microns.items()}
        bags.encoder = one_encoder(
            {f"task {k!r}": part.encoder for k, part in zip(data, parts, strict=True)}
        )
        return bags, labels

    @property
    def shape(self) -> tuple[int]:
        """``(n_bags,)``, which makes scikit-learn index the container as an array."""
        return (len(self),)

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Matrix]:
        return (self[i] for i in range(len(self)))

    @overload
    def __getitem__(self, key: int | np.integer) -> Matrix: ...
    @overload
    def __getitem__(self, key: slice | Sequence[Any] | np.ndarray) -> Self: ...
    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple) and len(key) == 2 and key[1] is Ellipsis:
            key = key[0]
        if isinstance(key, int | np.integer):
            item = self._items[key]
            return item[:] if isinstance(item, StoredBag) else item
        index = np.arange(len(self))[key]
        subset = copy.copy(self)
        subset._items = [self._items[i] for i in index]
        subset.sizes = self.sizes[index]
        vars(subset).update({name: take(values, index) for name, values in fields_of(self).items()})
        for name in (*_BY_BAG, "_weights", "_units"):
            setattr(subset, name, take(getattr(self, name), index))
        return subset

    def _carry(self, other: "Bags") -> None:
        vars(self).update({k: vars(other)[k] for k in _CARRIED if k in vars(other)})

    def _with_values(self, arrays: Iterable[Any]) -> "Bags":
        """The same bags as a predictor reads them."""
        other = Bags(
            arrays, ids=self.ids, tasks=self.tasks, covariates=self.covariates, padded=False
        )
        other._weights = self._weights
        return other

    def _repr_html_(self) -> str:
        return of_bags(self)

    def __repr__(self) -> str:
        tasks = "" if self.tasks is None else f", {len(np.unique(self.tasks))} tasks"
        counts = f"{len(self)} bags, {self.sizes.sum()} instances, {self.n_features} features"
        return f"Bags({counts}{tasks})"


def fields_of(bags: Bags) -> dict[str, Any]:
    """What is known about each bag, as the keywords of `Bags`."""
    return {name: getattr(bags, name) for name in FIELDS}


def as_bags(X: Any) -> Bags:
    """`Bags`, a sequence of matrices or a 3-D array as bags; a 2-D array as bags of one."""
    if isinstance(X, Bags):
        return X if len(X) else Bags([])
    arrays, names = as_arrays(X)
    return Bags(arrays, feature_names=names)


def align(bags: Bags, names: np.ndarray | None, who: str = "X") -> Bags:
    """Put named features in the order of `names`. Without names on both sides, order stands."""
    if names is None or bags.feature_names is None or np.array_equal(names, bags.feature_names):
        return bags
    if is_indexed(names) != is_indexed(bags.feature_names):
        return bags
    if is_indexed(names):
        arrays = align_indices(list(bags), bags.feature_names, names, who)
    else:
        order = match_names(bags.feature_names, names, who)
        arrays = [bag[:, order] for bag in bags]
    aligned = Bags(arrays, **fields_of(bags), feature_names=names, padded=False)
    aligned._carry(bags)
    return aligned


def one_encoder(named: Mapping[str, str | None]) -> str | None:
    """The encoder of all those sets of bags that name one."""
    known = {whose: name for whose, name in named.items() if name is not None}
    if len({*map(normalise, known.values())}) > 1:
        found = ", and ".join(f"{name!r} for {whose}" for whose, name in known.items())
        raise ValueError(
            f"The features are from different encoders: {found}. If these are names for the same "
            "one, set bags.encoder = None (--any-encoder)."
        )
    return next(iter(known.values()), None)


def _like(bags: Bags, first: Bags, who: str) -> Bags:
    """`bags` with the features of `first`, in their order."""
    if is_named(bags.feature_names) != is_named(first.feature_names):
        raise ValueError(f"{who} cannot be aligned with the first: only one has named features.")
    bags = align(bags, first.feature_names, who)
    if bags.n_features != first.n_features:
        raise ValueError(f"{who} has {bags.n_features} features; the first has {first.n_features}.")
    return bags
