"""Keep HDF5 away from a damaged file, on which it may loop for ever or take all memory.

A file ends with a mark and the SHA-256 of all before it, which HDF5 ignores. One that lacks them,
being older or edited, is first read by a process of its own, under limits.
"""

import hashlib
import os
import subprocess
import sys
from typing import BinaryIO

_MARK, _DIGEST, _BLOCK = b"bayesmil seal 1\n", 32, 1 << 22
_SECONDS, _BYTES_A_SECOND, _PATIENCE = 3, 20_000_000, 6
"""Of CPU time. Where that is scarce, or cannot be limited, the clock allows so many times more."""
_TRIAL = """
import sys, h5py, psutil

seconds, size = map(int, sys.argv[2:])
try:
    import resource
    used = int(sum(resource.getrusage(resource.RUSAGE_SELF)[:2]))
    resource.setrlimit(resource.RLIMIT_CPU, (used + seconds,) * 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    most = psutil.Process().memory_info().vms + (1 << 29) + 20 * size
    resource.setrlimit(resource.RLIMIT_AS, (most, most))
except (ImportError, OSError, ValueError):
    pass

def read(name, node):
    dict(node.attrs)
    if isinstance(node, h5py.Dataset):
        node[()]

print("started", flush=True)
with open(sys.argv[1], "rb") as content, h5py.File(content) as file:
    read("", file)
    file.visititems(read)
"""
_passed: set[bytes] = set()


def sealed(content: bytes) -> bytes:
    return content + _MARK + hashlib.sha256(content).digest()


def check_sound(file: BinaryIO, path: str | os.PathLike[str]) -> None:
    """Return only if HDF5 can read the open `file` at `path`, or else will fail promptly."""
    size, digest = os.fstat(file.fileno()).st_size, hashlib.sha256()
    end = max(size - len(_MARK) - _DIGEST, 0)
    while block := file.read(min(_BLOCK, end - file.tell())):
        digest.update(block)
    seal, found = file.read(), digest.digest()
    file.seek(0)
    if seal == _MARK + found or found + seal in _passed:
        return
    if seal.startswith(_MARK):
        raise ValueError(f"{path} is damaged: its contents do not match their checksum.")
    if file.read(4) != b"\x89HDF" or not _survives(path, size):
        raise ValueError(f"{path} is damaged, or is not a bayesmil model file.")
    _passed.add(found + seal)
    file.seek(0)


def _survives(path: str | os.PathLike[str], size: int) -> bool:
    """A trial that cannot start, as where Python is embedded, says nothing against the file."""
    seconds = _SECONDS + size // _BYTES_A_SECOND
    command = [sys.executable, "-P", "-c", _TRIAL, os.fspath(path), str(seconds), str(size)]
    quiet = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    try:
        ran = subprocess.run(command, capture_output=True, env=quiet, timeout=_PATIENCE * seconds)
    except subprocess.TimeoutExpired as error:
        return not error.stdout
    except OSError:
        return True
    return not (ran.returncode and ran.stdout)
