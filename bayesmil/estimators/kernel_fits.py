"""Pose a MIRVM problem on a kernel basis, with the length scale of greatest evidence."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesmil.bags import Bags
from bayesmil.bags.memory import require_memory
from bayesmil.bags.segments import Segments, dense, instances, stack
from bayesmil.estimators.problem import Problem
from bayesmil.inference.idata import bag_labels
from bayesmil.inference.laplace import fit_laplace
from bayesmil.inference.predictive import OnBasis, Predictive, task_index
from bayesmil.models.kernel import KernelBasis

LENGTH_SCALES = {0.4: 0.0, 0.2: -3.0, 0.8: -3.0}
"""Candidates, as multiples of the median distance between landmarks, and their log priors."""


@dataclass(frozen=True)
class Landmarks:
    """A chosen basis, and the training instances that it stands on."""

    basis: KernelBasis
    length_scale: float
    origins: pd.DataFrame
    values: np.ndarray

    def attributes(self, problem: Problem, predictive: Predictive) -> dict[str, Any]:
        """What a kernel fit adds to the attributes of the linear fit on its basis."""
        return {
            "_predictive": OnBasis(self.basis, problem.task_names, predictive),
            "_origins": {name: column.to_numpy() for name, column in self.origins.items()},
            "landmarks_": self.values,
            "length_scale_": self.length_scale,
        }


def kernel_problem(
    bags: Bags,
    task_names: np.ndarray | None,
    pose: Callable[[Bags, bool], Problem],
    *,
    n_landmarks: int,
    length_scale: float | None,
) -> tuple[Problem, Landmarks]:
    """``pose(features, rough)`` is the user's problem or, if `rough`, a quick ridge version."""
    check_kernel_memory(bags, n_landmarks)
    task_of_bag = task_index(bags, task_names)
    unit, chosen = KernelBasis.learn(bags, task_of_bag, n_landmarks)
    owners, within = Segments(bags.sizes).locate(chosen)
    names = [f"{bag}:{j}" for bag, j in zip(bag_labels(bags)[owners], within, strict=True)]

    def score(candidate: float) -> float:
        rough = pose(unit.stretched(candidate).transform(bags, task_of_bag), True)
        fit = fit_laplace(rough.tasks, rough.prior, max_iter=50, tol=1e-2)
        return fit.log_evidence + LENGTH_SCALES[candidate]

    length_scale = length_scale or max(LENGTH_SCALES, key=score)
    basis = unit.stretched(length_scale)
    origins = pd.DataFrame({"bag": bags.ids[owners], "instance": within})
    if task_names is not None:
        origins.insert(1, "bag_task", task_names[task_of_bag[owners]])
    values = dense(stack(instances(bags, owners, within)))
    problem = pose(basis.transform(bags, task_of_bag, names), False)
    return problem, Landmarks(basis, length_scale, origins, values)


def check_kernel_memory(bags: Bags, n_landmarks: int) -> None:
    """The basis is computed for all instances at once."""
    n_instances = int(bags.sizes.sum())
    require_memory(
        n_instances * (3 * bags.n_features + 6 * min(n_landmarks, n_instances)),
        f"A kernel on {n_instances:,} instances",
        'Use MIRVM(kernel="linear"), which streams the data, or fewer instances or landmarks.',
    )
