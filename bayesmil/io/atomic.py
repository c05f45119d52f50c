"""Write a file whole or not at all."""

import os
import re
import secrets
import shutil
import socket
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from bayesmil.io.outputs import check_replaceable

_TEMPORARY = re.compile(r"\.bayesmil-(?P<host>[0-9a-f]{8})-(?P<pid>\d+)-[0-9a-f]{8}(\.[^.]*)?")
_ABANDONED_AFTER = 24 * 3600
"""Seconds without a change. Whether another machine's process lives cannot be asked."""


@contextmanager
def atomic_path(path: str | os.PathLike[str], kind: str) -> Iterator[Path]:
    """Yield a temporary path beside `path`, which replaces `path` if the block succeeds.

    Only a file of the same `kind` is replaced, and its permissions are kept. An error in writing
    names `path`. If the process is killed, the next write to that folder removes what it left.
    """
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: its folder does not exist.")
    check_replaceable(Path(path), kind)
    _remove_abandoned(target.parent)
    mark = f"{_host()}-{os.getpid()}-{secrets.token_hex(4)}"
    temporary = target.with_name(f".bayesmil-{mark}{target.suffix}")
    try:
        if target.exists():
            _create_like(target, temporary)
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


def _create_like(old: Path, new: Path) -> None:
    """An empty file that is at no time open to anyone to whom `old` is not."""
    new.touch(0o600)
    status = old.stat()
    for owner in ((-1, status.st_gid), (status.st_uid, -1)):
        with suppress(AttributeError, OSError):  # Only root gives files away; Windows has no chown.
            os.chown(new, *owner)
    shutil.copystat(old, new)  # With any access control list.
    if new.stat().st_gid != status.st_gid:
        new.chmod(status.st_mode & ~0o070)


def _host() -> str:
    return f"{zlib.crc32(socket.gethostname().encode()):08x}"


def _remove_abandoned(folder: Path) -> None:
    for path in folder.glob(".bayesmil-*"):
        if writer := _TEMPORARY.fullmatch(path.name):
            with suppress(OSError):  # It may have gone, or be another user's.
                old = time.time() - path.stat().st_mtime > _ABANDONED_AFTER
                if old or (writer["host"] == _host() and not psutil.pid_exists(int(writer["pid"]))):
                    path.unlink()
