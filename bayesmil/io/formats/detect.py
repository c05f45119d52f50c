"""Recognise a file's format, by its content where possible, and read it as a `Table`."""

import bz2
import gzip
import io
import lzma
import zipfile
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import chardet

from bayesmil.bags.vocabulary import CLUTTER
from bayesmil.io import limits
from bayesmil.io.formats import arff, c45, excel, matlab, npz, parquet, svmlight
from bayesmil.io.formats.delimited import read_delimited
from bayesmil.io.numbers import is_number
from bayesmil.io.table import Table
from bayesmil.io.unusable import some

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_PACKED: dict[bytes, tuple[str, Callable[..., Any]]] = {
    b"\x1f\x8b": ("gzip", gzip.open),
    **{b"BZh%d1AY" % level: ("bzip2", bz2.open) for level in range(1, 10)},
    b"\xfd7zXZ": ("xz", lzma.open),
}
_NOT_READ = {
    b"MATLAB 7.3": "MATLAB v7.3 files are not read; in MATLAB, save it again with the option '-v7'",
    b"\xd0\xcf\x11\xe0": "this is an .xls or password-protected workbook; save it as plain .xlsx",
    b"\x89HDF": "an HDF5 file is read only as .h5ad, or as one slide of a folder; give that",
    b"\x93NUMPY": "a single array does not say where its bags are; give a folder of one per bag",
}


def read_table(
    path: Path,
    expected: Collection[str] = (),
    is_value: Callable[[str], bool] = is_number,
    *,
    sheet: str | None = None,
    n_features: int | None = None,
) -> Table:
    """Read any supported file.

    Parameters
    ----------
    path
        The file, which may be compressed.
    expected, is_value
        As for `read_delimited`.
    sheet
        Which sheet to read, if the file is a workbook.
    n_features
        The width that a model expects, for formats that leave trailing zeros unwritten.
    """
    if path.suffix.lower() == ".names":
        path = c45.data_file(path)
    content = unpacked(path)
    for magic, advice in _NOT_READ.items():
        if content.startswith(magic):
            raise ValueError(advice)
    if content.startswith(b"PK\x03\x04"):
        members = limits.zip_members(content)
        if "[Content_Types].xml" in members:
            return excel.read_excel(content, expected, is_value, sheet)
        if any(name.endswith(".npy") for name in members):
            return npz.read_npz(content, expected)
        raise ValueError(
            f"this zip archive holds {some(members) or 'nothing'}, and not one table; unpack it"
        )
    if content.startswith(b"PAR1\x15"):
        return parquet.read_parquet(content)
    if matlab.is_matlab(content, path):
        return matlab.read_matlab(content)
    if content and path.suffix.lower() in (".mat", ".npz", ".parquet", ".xlsx"):
        raise ValueError(f"this is not a readable {path.suffix} file: it is damaged or misnamed")

    text = _text(content)
    limits.check_shape(text.count("\n"), 1)
    if arff.is_arff(text) or path.suffix.lower() == ".arff":
        return arff.read_arff(text)
    if svmlight.is_svmlight(text):
        return svmlight.read_svmlight(text, n_features)
    names = c45.names_file(path)
    if names and (declared := c45.parse_names(_text(unpacked(names)))):
        return c45.read_c45(text, declared)
    table = read_delimited(text, expected, is_value)
    if names:
        table.unread.append(f"{names.name}, which is not a C4.5 list of attributes")
    return table


def unpacked(path: Path) -> bytes:
    """A file's content, or that of the one file that is packed in it."""
    limits.check_bytes(path.stat().st_size)
    content = path.read_bytes()
    if content.startswith(b"PK\x03\x04"):
        names = limits.zip_members(content)
        own = [name for name in names if not any(map(is_clutter, name.split("/")))]
        if len(own) == 1 and not own[0].endswith(".npy"):
            with limits.parsing("zip archive"), zipfile.ZipFile(io.BytesIO(content)) as archive:
                return archive.read(own[0])
    for kind, unpack in (own for magic, own in _PACKED.items() if content.startswith(magic)):
        whole = io.BytesIO()
        with limits.parsing(f"{kind} file"), unpack(io.BytesIO(content)) as stream:
            while whole.write(stream.read(1 << 22)):
                limits.check_unpacked(whole.tell(), len(content))
        return whole.getvalue()
    return content


def is_clutter(part: str) -> bool:
    """Whether a file or folder of this name is hidden, or a file manager's."""
    return part[:1] in ("", ".") or part.lower() in CLUTTER


def _text(content: bytes) -> str:
    found = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS)
    if found["encoding"] is None:
        raise ValueError("this is not text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8 CSV")
    return io.TextIOWrapper(io.BytesIO(content), found["encoding"]).read()
