"""The tasks of a model, and which bag is of which."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesmil.bags import Bags
from bayesmil.bags.matrices import listing


@dataclass(frozen=True)
class Tasks:
    """The tasks' sorted `names`, or None for a model without tasks, which then has one.

    Tasks that are `alike` have one scaling and correlated weights, and so foretell a new one.
    """

    names: np.ndarray | None = None
    alike: bool | None = None

    @classmethod
    def of(cls, bags: Bags, alike: bool = False) -> Self:
        """Bags without tasks form one, named "all"."""
        names = np.unique(["all"] if bags.tasks is None else bags.tasks)
        return cls(names, (alike and len(names) > 1) or None)

    def __len__(self) -> int:
        return 1 if self.names is None else len(self.names)

    @property
    def dims(self) -> tuple[str, ...]:
        """What results by task have before their own dims."""
        return () if self.names is None else ("task",)

    def shown(self, values: np.ndarray, axis: int) -> np.ndarray:
        """`values` without their task `axis`, if the model has no tasks."""
        return values.squeeze(axis) if self.names is None else values

    def index(self, bags: Bags, *, or_new: bool = False) -> np.ndarray:
        """The position of each bag's task, `or_new`, -1. Tasks match by value, or as text."""
        names = self.names
        if names is None or (bags.tasks is None and len(names) == 1):
            return np.zeros(len(bags), dtype=int)
        known = f"The known tasks are {listing(names, 50)}."
        if bags.tasks is None:
            raise ValueError(f"Each bag needs its task: pass Bags(..., tasks=...). {known}")
        position = {key: k for k, name in enumerate(names.tolist()) for key in (name, str(name))}
        index = np.array([position.get(t, position.get(str(t), -1)) for t in bags.tasks.tolist()])
        if (unknown := index < 0).any() and not (or_new and self.alike):
            raise ValueError(
                f"Bag {listing(bags.ids[unknown][:1])} has the unknown task "
                f"{listing(bags.tasks[unknown][:1])}. {known}"
            )
        return index

    def members(self, bags: Bags) -> list[np.ndarray]:
        """The positions of each task's bags."""
        index = self.index(bags)
        return [np.flatnonzero(index == task) for task in range(len(self))]
