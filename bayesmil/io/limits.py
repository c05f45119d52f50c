"""How large a data file may be, and what to say when one is too large or damaged."""

import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager

from bayesmil.data.memory import TooLargeError

MAX_BYTES = 2_000_000_000
MAX_ROWS = 20_000_000
MAX_COLUMNS = 100_000
MAX_CELLS = 250_000_000
# Real tables shrink far less than this. Small ones are let through whatever their ratio.
MAX_RATIO = 200
SMALL_BYTES = 100_000_000


def check_shape(rows: int, columns: int, values: int | None = None) -> None:
    """Of a table that is held sparse, only the stored `values` count as cells."""
    for count, limit, what in (
        (columns, MAX_COLUMNS, "columns"),
        (rows, MAX_ROWS, "rows"),
        (rows * columns if values is None else values, MAX_CELLS, "cells"),
    ):
        if count > limit:
            raise TooLargeError(f"the table has {count:,} {what} or more; the limit is {limit:,}")


def check_bytes(size: int) -> None:
    if size > MAX_BYTES:
        raise TooLargeError(f"the file has {size:,} bytes or more; the limit is {MAX_BYTES:,}")


def check_unpacked(size: int, packed: int) -> None:
    if size > max(SMALL_BYTES, MAX_RATIO * packed):
        raise TooLargeError(
            f"the file unpacks to more than {MAX_RATIO} times its size, which is the limit; "
            "if it is sound, save it without compression"
        )
    check_bytes(size)


def zip_members(content: bytes) -> list[str]:
    """The names in a zip archive that is within the limits. No member can outgrow its entry."""
    with parsing("zip archive"), zipfile.ZipFile(io.BytesIO(content)) as archive:
        check_unpacked(sum(entry.file_size for entry in archive.infolist()), len(content))
        return archive.namelist()


@contextmanager
def parsing(kind: str) -> Iterator[None]:
    """Surrounds a call to another library's parser, which may raise anything at a bad file."""
    try:
        yield
    except (TooLargeError, ImportError):
        raise
    except Exception as error:
        detail = " ".join(str(error).split())[:120] or type(error).__name__
        raise ValueError(f"the {kind} is truncated or damaged ({detail})") from None
