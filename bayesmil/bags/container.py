"""`Bags`: a sequence of instance matrices that keeps what is known about each bag."""

import copy
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self, overload

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesmil.bags.frames import split_frame
from bayesmil.bags.matrices import Matrix, as_matrices, check_names
from bayesmil.bags.stored import StoredBag


class Bags:
    """A sequence of bags, each a matrix of shape (instances, features).

    Indexing with an integer gives one bag's matrix. Indexing with a slice, an index array or a
    mask gives a new `Bags` with the matching ids, tasks, groups and boxes, so all of these pass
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
    feature_names : sequence of str, optional
        Estimators match named features by name, in any order.

    Attributes
    ----------
    ids, tasks, groups, boxes, feature_names
        As given; None where absent, except `ids`.
    sizes : ndarray of shape (n_bags,)
        The number of instances in each bag.
    n_features : int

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
    feature_names: np.ndarray | None
    _items: list[Matrix]
    _cut_from: int | None = None
    """For a run of instances cut from one large bag, that bag's size."""

    def __init__(
        self,
        arrays: Iterable[Any],
        *,
        ids: ArrayLike | None = None,
        tasks: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        boxes: Sequence[ArrayLike] | None = None,
        feature_names: Iterable[Hashable] | None = None,
    ) -> None:
        if isinstance(arrays, Bags):
            ids = arrays.ids if ids is None else ids
            tasks = arrays.tasks if tasks is None else tasks
            groups = arrays.groups if groups is None else groups
            boxes = arrays.boxes if boxes is None else boxes
            feature_names = arrays.feature_names if feature_names is None else feature_names
            arrays = arrays._items
        items = list(arrays)
        if not items:
            raise ValueError("There are no bags: at least one is needed.")
        n_bags = len(items)
        self.ids = np.arange(n_bags) if ids is None else _per_bag("ids", ids, n_bags)
        self.tasks = None if tasks is None else _per_bag("tasks", tasks, n_bags)
        self.groups = None if groups is None else _per_bag("groups", groups, n_bags)
        self._items, names = as_matrices(items, self.ids, feature_names)
        self.sizes = np.array([item.shape[0] for item in self._items])
        self.n_features: int = self._items[0].shape[1]
        self.feature_names = None if names is None else check_names(names, self.n_features)
        self.boxes = None if boxes is None else _check_boxes(boxes, self.ids, self.sizes)

    @classmethod
    def from_frame(
        cls,
        frame: pd.DataFrame,
        *,
        bag: Hashable,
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
        features : sequence of column names, optional
            The default is every other column.

        Returns
        -------
        bags : Bags
        y : ndarray of shape (n_bags,), or None if no `label` column is named
        """
        arrays, names, columns = split_frame(
            frame, {"bag": bag, "label": label, "task": task, "group": group}, features
        )
        bags = cls(
            arrays,
            ids=columns["bag"],
            tasks=columns.get("task"),
            groups=columns.get("group"),
            feature_names=names,
        )
        return bags, columns.get("label")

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
        from bayesmil.bags.coerce import join_tasks

        return join_tasks(data)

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
        subset.ids, subset.sizes = self.ids[index], self.sizes[index]
        subset.tasks = None if self.tasks is None else self.tasks[index]
        subset.groups = None if self.groups is None else self.groups[index]
        subset.boxes = None if self.boxes is None else [self.boxes[i] for i in index]
        return subset

    def __repr__(self) -> str:
        tasks = "" if self.tasks is None else f", {len(np.unique(self.tasks))} tasks"
        counts = f"{len(self)} bags, {self.sizes.sum()} instances, {self.n_features} features"
        return f"Bags({counts}{tasks})"


def identities(bags: Bags) -> tuple[int, ...]:
    """Equal for two containers that hold the very same arrays."""
    return tuple(map(id, bags._items))


def _per_bag(name: str, values: ArrayLike, n_bags: int) -> np.ndarray:
    """One number or text per bag."""
    array = np.asarray(values)
    if array.shape != (n_bags,):
        raise ValueError(f"{name} needs one value for each of {n_bags} bags; got {array.shape}.")
    if (missing := pd.isna(np.asarray(values, dtype=object))).any():
        raise ValueError(f"{name} has no value for the bag at position {missing.argmax()}.")
    if array.dtype == object:
        array = np.array([str(v) if isinstance(v, tuple) else v for v in array.tolist()])
    return array if array.dtype.kind in "biufU" else array.astype(str)


def _check_boxes(
    boxes: Sequence[ArrayLike], ids: np.ndarray, sizes: np.ndarray
) -> list[np.ndarray]:
    if len(boxes) != len(ids):
        raise ValueError(f"boxes needs one array for each of {len(ids)} bags; got {len(boxes)}.")
    arrays = [np.asarray(box) for box in boxes]
    arrays = [box if box.dtype.kind == "i" else box.astype(np.int64) for box in arrays]
    for name, size, box in zip(ids.tolist(), sizes, arrays, strict=True):
        if box.shape != (size, 4):
            raise ValueError(f"The boxes of bag {name!r} need shape ({size}, 4); got {box.shape}.")
    return arrays
