"""The kinds of file that bayesmil writes. Each may replace only an earlier one of its own kind."""

import mmap
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from importlib import import_module
from pathlib import Path

MAP_MARK = {"Software": "bayesmil map"}
"""For a PNG's metadata."""
TILES_START = '{"type":"FeatureCollection","generator":"bayesmil","features":['

_BY_CLASS = r'(probability|lower|upper)_[^,"\r\n]*|"(probability|lower|upper)_([^"]|"")*"'
_ESTIMATES = rf"(,(prediction|probability|risk|expected|(new_)?(lower|upper)|{_BY_CLASS})){{3,}}"
_NOT_CSV = (".xlsx", ".xls", ".parquet", ".json", ".tsv", ".zip", ".tar", ".zst")
_PACKED = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
_END = r"\r?\n"
_KINDS = {
    "model": r"\x89HDF",
    "report": r"\s*<!DOCTYPE html>",
    "map": r"\x89PNG(?s:.{,200}?)Software\x00bayesmil map",
    "file of tiles": re.escape(TILES_START),
    "table of bags": rf"bag(,task)?{_ESTIMATES}(,information)?,novelty,unusual(,reason)?{_END}",
    "table of instances": r"bag(,task)?,instance(,name)?(,slide)?(,class)?"
    rf"(,row|,top,left,bottom,right)?,(probability|value),lower,upper(,contribution)?{_END}",
    "table of curves": rf"bag(,task)?,time,survival,lower,upper{_END}",
    "table of held-out predictions": r"bag,[^\n]*,fold"
    rf"(,probability,threshold(,covariates_alone)?|{_ESTIMATES}){_END}",
}
"""How each begins. A table with a column added, such as of annotations, is the user's own."""
_HOLDS = {"model": b"bayesmil_format_version", "report": b'<p class="eyebrow">bayesmil report '}


def check_outputs(outputs: Mapping[str, Path | None], *, inputs: Iterable[Path]) -> None:
    """Refuse, before any work is done, an output that would destroy a file or cannot be written.

    `outputs` has the path for each kind.
    """
    taken = dict.fromkeys(map(_identity, inputs), "an input")
    for kind, path in outputs.items():
        if path is None:
            continue
        if role := taken.get(_identity(path)):
            raise ValueError(f"{path} is also {role}; choose another name for the output")
        if "table" in kind and path.suffix.lower() in _NOT_CSV:
            raise ValueError(f"tables are written as CSV; use {path.with_suffix('.csv')}")
        folder = (path.resolve() if path.is_symlink() else path).parent
        if not folder.is_dir():
            raise ValueError(f"cannot write {path}: there is no folder {folder}")
        if not os.access(folder, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
            raise ValueError(f"cannot write {path}: permission denied")
        check_replaceable(path, kind)
        taken[_identity(path)] = "another output"


def check_replaceable(path: Path, kind: str) -> None:
    """Whatever `path` leads to must be absent, empty, or of this `kind`."""
    if path.exists() and not path.is_file():
        what = "a folder" if path.is_dir() else "a device or a pipe"
        raise ValueError(f"{path} is {what}; give the name of a file")
    if not path.exists() or not path.stat().st_size:
        return
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        start = _unpacked(path) if "table" in kind and path.suffix.lower() in _PACKED else content
        if re.match(_KINDS[kind].encode(), start) and content.find(_HOLDS.get(kind, b"")) >= 0:
            return
    raise ValueError(
        f"{path} exists, and is no {kind} as bayesmil writes one; choose another name for the "
        "output, or remove that file"
    )


def _unpacked(path: Path) -> bytes:
    """The beginning of a table that pandas compressed."""
    opener = import_module(_PACKED[path.suffix.lower()]).open
    with suppress(Exception), opener(path) as file:  # Each format has errors of its own.
        return file.read(2**20)
    return b""


def _identity(path: Path) -> object:
    """Equal for all names of one file: links, and other letter case where that is ignored."""
    return (path.stat().st_dev, path.stat().st_ino) if path.exists() else path.resolve()
