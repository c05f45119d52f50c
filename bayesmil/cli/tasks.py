"""Tasks on the command line: files as tasks, and a saved model's tasks."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bayesmil.bags import Bags
from bayesmil.estimators.offers import offers


def check_stems(paths: Sequence[Path]) -> None:
    """Files that are tasks need distinct names."""
    seen: dict[str, Path] = {}
    for path in paths:
        if (key := path.stem.casefold()) in seen:
            raise ValueError(
                f"{seen[key]} and {path} would both be the task {path.stem!r}; rename one of them"
            )
        seen[key] = path


def with_model_tasks(path: Path, bags: Bags, model: Any, chosen: str | None) -> Bags:
    """Give bags their task: `chosen`, or the one in their task column, or their file's stem."""
    if not offers(model).tasks:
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
        if name not in known and not model._posterior.tasks.alike:
            raise ValueError(f"{path}: unknown task {name!r}; the model knows {', '.join(known)}")
    return Bags(bags, tasks=[known.get(name, name) for name in names])
