"""A bag that stays on disk until its values are needed."""

from abc import ABC, abstractmethod

import numpy as np


class StoredBag(ABC):
    """Stands in for a matrix inside `Bags`. It must pickle small, so that workers can read it."""

    shape: tuple[int, int]

    @abstractmethod
    def __getitem__(self, rows: slice) -> np.ndarray:
        """Read a run of instances, as float32 or float64."""
