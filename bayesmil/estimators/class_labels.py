"""Check the labels of several classes, and lay them out as a 0/1 column for each."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from bayesmil.bags import Bags
from bayesmil.bags.matrices import listing
from bayesmil.bags.words import side
from bayesmil.estimators.outcome_labels import flags
from bayesmil.estimators.validation import check_order, encode_classes, has_columns
from bayesmil.runtime import warn


class ClassLabels(NamedTuple):
    """`columns` has shape (bags, classes). Classes that exclude each other have `codes` too."""

    classes: np.ndarray
    columns: np.ndarray
    codes: np.ndarray | None = None
    background: int | None = None

    @property
    def caused(self) -> dict[str, np.ndarray]:
        """The column of each class but the background, by its name as text."""
        names = enumerate(self.classes.tolist())
        return {str(name): self.columns[:, k] for k, name in names if k != self.background}


def class_labels(y: Any, bags: Bags, background: Any) -> ClassLabels:
    """From class names, or a 0/1 column for each label."""
    if not has_columns(y):
        classes, codes = encode_classes(y, bags)
        labels = ClassLabels(classes, np.eye(len(classes), dtype=int)[codes], codes)
    elif background is not None:
        raise ValueError("background is for class names. In columns of labels, it is a row of 0.")
    else:
        labels = label_columns(y, bags)
    for name, own in zip(labels.classes.tolist(), labels.columns.T, strict=True):
        if (count := own.sum()) < 2:
            whose = f"only bag {listing(bags.ids[own > 0])}" if count else "no bag"
            raise ValueError(
                f"The class {name!r} has {whose}, and 1 sample or none is too few to learn from. "
                "Mend its spelling, merge it with another class, or leave it out."
            )
        if own.all():
            raise ValueError(f"Every bag has the label {name!r}: there is nothing to learn.")
    if labels.codes is None:
        return labels
    names = labels.classes.tolist()
    if background is None:
        if (likely := usual_background(names)) is not None:
            warn(f"If no instance causes the class {likely!r}, pass background={likely!r}.")
        return labels
    if np.ndim(background) or background not in names:
        raise ValueError(f"background must be one of {listing(names)}; got {background!r}.")
    return labels._replace(background=names.index(background))


def label_columns(y: Any, bags: Bags) -> ClassLabels:
    """From a table or matrix of 1 and 0."""
    if not isinstance(y, pd.DataFrame):
        y = pd.DataFrame(y.toarray() if sparse.issparse(y) else np.asarray(y))
    check_order(y, bags)
    if not y.columns.astype(str).is_unique:
        raise ValueError(f"The labels' names must differ, but they are {listing(list(y))}.")
    columns = [flags(own, bags, f"The label {name!r}") for name, own in y.items()]
    return ClassLabels(np.array(y.columns.tolist()), np.column_stack(columns))


def usual_background(names: list[Any]) -> Any:
    """The one class whose name means negative, such as "normal"; or None."""
    found = [name for name in names if isinstance(name, str) and side(name) < 0]
    return found[0] if len(found) == 1 else None
