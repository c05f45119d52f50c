"""A folder with a file for each bag: its files, and their labels in tables or as subfolders."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from bayesmil.io.columns import Request
from bayesmil.io.formats.detect import is_clutter
from bayesmil.io.label_table import Joined
from bayesmil.io.labels import unify_spellings, unlabelled
from bayesmil.io.table import NoColumnError, option


def files_below(folder: Path, tables: Sequence[Path] = ()) -> list[str]:
    """Their paths within it, in order; without hidden files, file managers' and the `tables`."""

    def fail(error: OSError) -> None:
        if Path(error.filename).name != "lost+found":
            raise error

    found, names, own = [], {path.name for path in tables}, {*map(Path.resolve, tables)}
    for parent, folders, files in folder.walk(on_error=fail, follow_symlinks=True):
        for listed in (folders, files):
            listed[:] = [name for name in listed if not is_clutter(name)]
        folders[:] = [
            k for k in folders if not parent.resolve().is_relative_to((parent / k).resolve())
        ]
        place = "".join(f"{part}/" for part in parent.relative_to(folder).parts)
        found += [place + k for k in files if k not in names or (parent / k).resolve() not in own]
    return sorted(found)


def by_subfolder(
    names: Sequence[str], classes: Sequence[str] | None, request: Request, positive: object
) -> Joined:
    """The rows of bags that have no table. Their labels are any `classes`, named by subfolders."""
    if request.covariates:
        needed = ", ".join(map(str, request.covariates))
        raise ValueError(f"the covariates {needed} need a table, given as {option('labels')}")
    for role in ("bag", "label", "task", "group", "ignore", "event"):
        if (given := getattr(request, role)) is not False and given not in (None, [], ()):
            raise NoColumnError(f"{option(role)} needs a table, given as {option('labels')}")
    joined = Joined(pd.DataFrame({"position": range(len(names))}), defaultdict(list), {}, [])
    if classes is None:
        return joined
    missing = unlabelled(text := pd.Series(classes), positive)
    for position in text.index[missing]:
        joined.faults["no label"].append(names[position])
    rows = joined.rows[~missing].assign(label=unify_spellings(text[~missing]))
    return Joined(rows, joined.faults, {"label": "the subfolder"}, [])
