"""Tasks on the command line: files as tasks, their class names, and a saved model's tasks."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from bayesmil.bags import Bags
    from bayesmil.estimators.base import BagClassifier
    from bayesmil.io.columns import Request
    from bayesmil.io.reading import Reading


def check_stems(paths: Sequence[Path]) -> None:
    """Files that are tasks need distinct names."""
    seen: dict[str, Path] = {}
    for path in paths:
        if (key := path.stem.casefold()) in seen:
            raise ValueError(
                f"{seen[key]} and {path} would both be the task {path.stem!r}; rename one of them"
            )
        seen[key] = path


def shared_classes(readings: dict[Path, Reading]) -> NDArray[Any]:
    """The two class names, which all files that have two must agree on."""
    named = [
        (path, reading.labels.classes)
        for path, reading in readings.items()
        if reading.labels is not None and reading.labels.classes is not None
    ]
    if not named:
        raise ValueError("every file has only one class; at least one needs both")
    first, classes = named[0]
    for path, own in named:
        if [str(name).casefold() for name in own] != [str(name).casefold() for name in classes]:
            raise ValueError(
                f"{path} has the classes {own[0]} and {own[1]}, but {first} has {classes[0]} and "
                f"{classes[1]}; use the same names in every file"
            )
    return classes


def only_class(path: Path, request: Request, classes: NDArray[Any]) -> int:
    """Which of the other files' `classes` a file of one class has."""
    from bayesmil.io.reading import read_file

    for label in (1, 0):
        with suppress(ValueError):
            read_file(path, request, positive=classes[label])
            return label
    if classes[0] == f"not {classes[1]}":
        return 0
    raise ValueError(
        f"{path} has one class, which is neither {classes[0]} nor {classes[1]}; "
        "use the same names in every file"
    )


def with_model_tasks(path: Path, bags: Bags, model: BagClassifier, chosen: str | None) -> Bags:
    """Give bags their task: `chosen`, or the one in their task column, or their file's stem."""
    from bayesmil.bags import Bags

    if not hasattr(model, "tasks_"):
        if chosen is not None:
            raise ValueError("--as-task was given, but the model has no tasks")
        return bags
    known = {str(task): task for task in model.tasks_.tolist()}
    if bags.tasks is not None:
        if chosen is not None:
            raise ValueError(f"{path} has a task column; to use --as-task, --ignore that column")
        names = bags.tasks.tolist()
    elif chosen is not None or path.stem in known:
        names = [path.stem if chosen is None else chosen] * len(bags)
    elif len(known) == 1:
        names = [*known] * len(bags)
    else:
        raise ValueError(
            f"{path}: cannot tell which task these bags belong to; pass --as-task NAME or "
            f"--task COLUMN, or name the file after its task. The model knows {', '.join(known)}"
        )
    for name in names:
        if name not in known:
            raise ValueError(f"{path}: unknown task {name!r}; the model knows {', '.join(known)}")
    return Bags(bags, tasks=[known[name] for name in names])
