"""Weka's ARFF, flat or relational, dense or sparse, and KEEL's dialect of it.

SciPy's reader lacks strings and sparse rows, and liac-arff's lacks relational attributes.
"""

import re
from collections.abc import Iterator

import pandas as pd

from bayesmil.bags.vocabulary import ANY_ROLE
from bayesmil.bags.words import normalise
from bayesmil.io.formats.attributes import (
    Attribute,
    Row,
    SparseRow,
    by_column,
    declare_ids,
    declare_label,
    typed_table,
)
from bayesmil.io.limits import check_shape
from bayesmil.io.table import Table

_QUOTED = r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+\""""
_START = re.compile(r"(?:\s++|%[^\n]*+)*+@(?:relation|attribute)\s", re.IGNORECASE)
_TOKEN = re.compile(rf"""{_QUOTED}|%.*|[,{{}}'"]|[^\s,{{}}%'"][^\s,{{}}%]*""")
_SPECIAL = re.compile(r"""['"{}%]""")
_ATTRIBUTE = re.compile(rf"({_QUOTED}|[^\s{{]++)\s*+(.+)")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}

type Lines = Iterator[tuple[int, str]]


def is_arff(text: str) -> bool:
    return _START.match(text) is not None


def read_arff(text: str) -> Table:
    stripped = enumerate(map(str.strip, text.split("\n")), 1)
    lines = ((number, line) for number, line in stripped if line and line[0] != "%")
    attributes, keel = _header(lines)
    data = list(lines)
    check_shape(sum(line[0] != "{" for _, line in data), len(attributes))
    rows = {number: _row(line, attributes, f"row {number}") for number, line in data}
    if any(attribute.kind == "relational" for attribute in attributes):
        return _relational(attributes, rows)

    table = typed_table(attributes, rows)
    outputs = [table.find(name) for name in keel.get("output", ())]
    if len(outputs) > 1:
        raise ValueError(f"@outputs lists {len(outputs)} attributes, but a bag has one label")
    declare_label(table, attributes, outputs[0] if outputs else None)
    declare_ids(table, attributes)
    if inputs := {name.casefold() for name in keel.get("input", ())}:
        table.skipped |= {c for c, a in enumerate(attributes) if a.name.casefold() not in inputs}
    return table


def _header(lines: Lines) -> tuple[list[Attribute], dict[str, list[str]]]:
    """The attributes, and KEEL's lists of inputs and outputs. Consumes lines up to ``@data``."""
    attributes: list[Attribute] = []
    keel: dict[str, list[str]] = {}
    current = attributes
    for number, line in lines:
        keyword, rest = [*line.split(maxsplit=1), ""][:2]
        keyword, where = keyword.lower(), f"row {number}"
        if keyword == "@data" and attributes and current is attributes:
            return attributes, keel
        if keyword == "@attribute":
            current.append(attribute := _attribute(rest, where))
            check_shape(0, len(current))
            if attribute.kind == "relational":
                if any(a.kind == "relational" and a is not attribute for a in attributes):
                    raise ValueError(f"{where}: only one relational attribute can hold the bags")
                current = attribute.children
        elif keyword == "@end" and current and current is not attributes:
            current = attributes
        elif keyword in ("@input", "@inputs", "@output", "@outputs"):
            keel[keyword.strip("@s")] = _list(_tokens(rest, where))
        elif keyword != "@relation":
            raise ValueError(f"row {number} is out of place in an ARFF header: {line[:40]!r}")
    raise ValueError("there is no @data line: the file is truncated, or is not ARFF")


def _attribute(text: str, where: str) -> Attribute:
    if match := _ATTRIBUTE.fullmatch(text):
        name, kind = _unquote(match[1]), match[2]
        if kind.startswith("{") and (tokens := _tokens(kind, where))[-1] == "}":
            return Attribute(name, "nominal", list(dict.fromkeys(_list(tokens[1:-1]))))
        word = re.split(r"\W", kind.lower(), maxsplit=1)[0]
        if word in ("numeric", "real", "integer"):
            return Attribute(name, "number")
        if word in ("string", "date"):
            return Attribute(name, "text")
        if word == "relational":
            return Attribute(name, "relational")
    raise ValueError(f"{where}: cannot read the attribute {text[:40]!r}")


def _tokens(text: str, where: str) -> list[str]:
    tokens = [token for token in _TOKEN.findall(text) if token[0] != "%"]
    if "'" in tokens or '"' in tokens:
        raise ValueError(f"{where} has a quote that is never closed: it is truncated or damaged")
    return tokens


def _unquote(token: str) -> str:
    if token[0] not in "'\"":
        return token
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), token[1:-1])


def _list(tokens: list[str]) -> list[str]:
    return [_unquote(token).strip() for token in tokens if token != ","]


def _row(line: str, attributes: list[Attribute], where: str) -> Row | SparseRow:
    plain = not _SPECIAL.search(line)
    tokens = line.replace(",", " ").split() if plain else _tokens(line, where)
    tokens = [token for token in tokens if token != ","]
    if len(tokens) > 3 and tokens[-3] == "{" and tokens[-1] == "}":
        if pd.to_numeric(tokens[-2], errors="coerce") != 1:
            raise ValueError(f"{where} has the weight {tokens[-2]}, but weights are not supported")
        del tokens[-3:]
    if tokens[:1] == ["{"]:
        return _sparse(tokens, len(attributes), where)
    if len(tokens) != len(attributes):
        raise ValueError(
            f"{where} has {len(tokens)} values, but {len(attributes)} attributes are declared"
        )
    return [_value(token) for token in tokens]


def _value(token: str) -> str | None:
    return None if token in ("?", "<null>") else _unquote(token)


def _sparse(tokens: list[str], width: int, where: str) -> SparseRow:
    """A row of ``{index value, ...}``."""
    indices, values = tokens[1:-1:2], tokens[2:-1:2]
    if tokens[-1] != "}" or len(indices) != len(values) or len(set(indices)) < len(indices):
        raise ValueError(f"{where} is not of the form {{index value, ...}}, with each index once")
    row: SparseRow = {}
    for index, value in zip(indices, values, strict=True):
        if not index.isdecimal() or len(index) > 9 or int(index) >= width:
            raise ValueError(f"{where} has the index {index[:20]}, but the last is {width - 1}")
        row[int(index)] = _value(value)
    return row


def _relational(attributes: list[Attribute], bags: dict[int, Row | SparseRow]) -> Table:
    """One row per instance, on each of which its bag's other attributes are repeated."""
    at = next(c for c, a in enumerate(attributes) if a.kind == "relational")
    inner = attributes[at].children
    flat = [*attributes[:at], *inner, *attributes[at + 1 :]]
    rows: dict[int, Row | SparseRow] = {}
    places: list[str] = []
    seen: dict[str | None, int] = {}
    count = 0
    for number, written in bags.items():
        given = by_column(written)
        bag = [given.get(c, attribute.blank) for c, attribute in enumerate(attributes)]
        lines = [line for line in (bag[at] or "").splitlines() if line.strip()]
        if not lines:
            raise ValueError(f"the bag in row {number} has no instances")
        if at and (first := seen.setdefault(bag[0], number)) != number:
            raise ValueError(f"rows {first} and {number} both hold a bag named {bag[0]!r}")
        count += sum(len(bag) + (len(inner) if line[0] != "{" else 0) for line in lines)
        check_shape(len(rows) + len(lines), len(flat), count)
        before, after = bag[:at] or [str(number)], bag[at + 1 :]
        for k, line in enumerate(lines, 1):
            places.append(f"row {number}, instance {k}")
            instance = _row(line.strip(), inner, places[-1])
            rows[len(places)] = (
                [*before, *instance, *after]
                if isinstance(instance, list)
                else by_column(before)
                | by_column(instance, len(before))
                | by_column(after, len(before) + len(inner))
            )
    if not at:
        flat.insert(0, Attribute("row number", "text"))
    table = typed_table(flat, rows)
    table.place = lambda row: places[row - 1]
    table.declared["bag"] = 0
    if at + 1 < len(attributes):
        declare_label(table, flat, len(flat) - 1 if at + 2 == len(attributes) else None)
    # A multi-label file ends in several attributes of the same two values.
    last, values = range(at + len(inner) + (not at), len(flat)), set(flat[-1].levels)
    flags = {c for c in last if set(flat[c].levels) == values}
    if len(values) == 2 and len(flags) > 1 and normalise(flat[-1].name) not in ANY_ROLE:
        table.other_labels = flags
    return table
