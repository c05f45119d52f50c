"""What else is known of a bag: ``design @ v`` is added to the logit of each of its instances."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesmil.data.blocks import Block
from bayesmil.data.coding import Coding
from bayesmil.data.training import Training
from bayesmil.models.layout import Dims, Labelled, Named
from bayesmil.models.parts import Part, Tensors


@dataclass(frozen=True)
class Covariates(Part):
    """Their prior is `bayesmil.models.priors.effects`."""

    coding: Coding

    @property
    def dims(self) -> Dims:
        return {"v": {"term": len(self.coding.kind)}}

    @property
    def structure(self) -> tuple[type, int]:
        return Covariates, len(self.coding.kind)

    def offsets(self, block: Block, p: Named) -> np.ndarray:
        """Shape (..., bags)."""
        return p["v"] @ block.design.T

    def variables(self, p: Named) -> Labelled:
        return {"covariate_effect": (("term",), p["v"] * self.coding.gain)}

    def coords(self, data: Training) -> dict[str, Any]:
        return {"term": self.coding.labels}

    def graph_data(self, data: Training) -> Labelled:
        return {
            "design": (("bag", "term"), self.coding.design(data.bags)),
            "task_index": (("bag",), data.tasks.index(data.bags).astype(np.int32)),
        }

    def graph(self, p: Tensors, given: Tensors) -> Any:
        """The `offsets`."""
        v = p["v"][given["task_index"]] if p["v"].ndim > 1 else p["v"]
        return (given["design"] * v).sum(axis=-1)
