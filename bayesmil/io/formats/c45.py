"""C4.5: a ``.data`` file whose columns are declared in the ``.names`` file beside it."""

import re
from dataclasses import dataclass
from pathlib import Path

from bayesmil.io.formats.attributes import Attribute, Row, declare_ids, declare_label, typed_table
from bayesmil.io.limits import check_shape
from bayesmil.io.table import Table

_COMMENT = re.compile(r"(?<!\\)\|.*")
# An entry ends at a full stop before white space, or at a line's end that follows no , or :
_ENTRY_END = re.compile(r"(?<!\\)\.(?=\s|$)|(?<![,:])\n")


@dataclass(frozen=True)
class Names:
    attributes: list[Attribute]
    label: int


def names_file(path: Path) -> Path | None:
    """The ``.names`` file that belongs to a data file, if there is one."""
    plain = path.with_suffix("") if path.suffix.lower() == ".gz" else path
    if plain.suffix.lower() not in (".data", ".test"):
        return None
    return next(filter(Path.is_file, map(plain.with_suffix, (".names", ".NAMES"))), None)


def data_file(names: Path) -> Path:
    for path in map(names.with_suffix, (".data", ".DATA", ".data.gz")):
        if path.is_file():
            return path
    raise ValueError(f"this only describes columns, and {names.stem}.data is not beside it")


def parse_names(text: str) -> Names | None:
    """The declarations; None for other text, as many ``.names`` files are prose."""
    text = "\n".join(filter(None, (_COMMENT.sub("", line).strip() for line in text.split("\n"))))
    entries = [entry for entry in map(str.strip, _ENTRY_END.split(text)) if entry]
    pairs = [re.split(r"(?<!\\):", entry, maxsplit=1) for entry in entries[1:]]
    if len(pairs) < 2 or any(len(pair) != 2 for pair in pairs):
        return None
    check_shape(0, len(pairs))
    attributes = [_attribute(_unescape(name), kind.strip()) for name, kind in pairs]
    classes, names = _values(entries[0]), [attribute.name for attribute in attributes]
    if len(classes) > 1:
        return Names([*attributes, Attribute("class", "nominal", classes)], len(attributes))
    # C5.0 lists the class among the attributes, and names it first.
    return Names(attributes, names.index(classes[0])) if classes[0] in names else None


def read_c45(text: str, names: Names) -> Table:
    width = len(names.attributes)
    rows: dict[int, Row] = {}
    check_shape(text.count("\n"), width)
    for number, written in enumerate(text.split("\n"), 1):
        if line := _COMMENT.sub("", written).strip():
            values = _values(line if line.endswith("\\.") else line.removesuffix("."))
            if len(values) != width:
                raise ValueError(
                    f"row {number} has {len(values)} values, but the .names file declares {width}"
                )
            rows[number] = [None if value in ("?", "") else value for value in values]
    table = typed_table(names.attributes, rows)
    for column, attribute in enumerate(names.attributes):
        if attribute.kind == "nominal" and not attribute.levels:
            table.levels[column] = sorted(set(table.text(column)) - {""})
    declare_label(table, names.attributes, names.label)
    declare_ids(table, names.attributes)
    return table


def _attribute(name: str, kind: str) -> Attribute:
    word = "" if "," in kind else next(iter(kind.lower().split()), "")
    if word == "continuous":
        return Attribute(name, "number")
    if word in ("ignore", "label"):
        return Attribute(name, "ignored")
    levels = [] if word == "discrete" else _values(kind.removeprefix("[ordered]"))
    return Attribute(name, "nominal", list(dict.fromkeys(levels)))


def _values(text: str) -> list[str]:
    return [_unescape(value) for value in re.split(r"(?<!\\),", text)]


def _unescape(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text.strip()) if "\\" in text else text.strip()
