"""Write a file whole or not at all."""

import os
import re
import secrets
import socket
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

_TEMPORARY = re.compile(r"\.bayesmil-(?P<host>[0-9a-f]{8})-(?P<pid>\d+)-[0-9a-f]{8}(\.[^.]*)?")
_ABANDONED_AFTER = 24 * 3600
"""Seconds without a change. Whether another machine's process lives cannot be asked."""


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path beside `path`, which replaces `path` if the block succeeds.

    An error in writing it names `path`. If the process is killed, the next write to that folder
    removes the temporary file.
    """
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: its folder does not exist.")
    _remove_abandoned(target.parent)
    mark = f"{_host()}-{os.getpid()}-{secrets.token_hex(4)}"
    temporary = target.with_name(f".bayesmil-{mark}{target.suffix}")
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(target)
    except OSError as error:
        # An error about another file, such as an input, already names it.
        if error.filename not in (None, temporary, str(temporary)):
            raise
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error
    finally:
        temporary.unlink(missing_ok=True)


def _host() -> str:
    return f"{zlib.crc32(socket.gethostname().encode()):08x}"


def _remove_abandoned(folder: Path) -> None:
    for path in folder.glob(".bayesmil-*"):
        if writer := _TEMPORARY.fullmatch(path.name):
            with suppress(OSError):  # It may have gone, or be another user's.
                old = time.time() - path.stat().st_mtime > _ABANDONED_AFTER
                if old or (writer["host"] == _host() and not psutil.pid_exists(int(writer["pid"]))):
                    path.unlink()
