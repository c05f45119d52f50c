"""Refuse, before it starts, work that cannot fit in memory."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

VALUES_AT_ONCE = 4_000_000
"""Work that would grow with the data is done in parts of about 32 MB."""
_USABLE = 0.5
"""The sizes are estimates, and other programs need room too."""
_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_FILES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}
"""By controller, for cgroups 2 and 1: the limit, the use, and the prefix in ``memory.stat``."""


class TooLargeError(MemoryError, ValueError):
    """A file exceeds a limit, or a request needs more memory than is free."""


def require_memory(n_values: float, what: str, instead: str) -> None:
    """Raise if `n_values` float64 numbers would take more than half of the free memory."""
    needed = 8.0 * n_values
    if needed > 1e8 and needed > _USABLE * (free := free_memory()):
        raise TooLargeError(
            f"{what} would need about {needed / 1e9:,.1f} GB of memory, over half of the "
            f"{free / 1e9:,.1f} GB that is free. {instead}"
        )


def free_memory() -> int:
    """In bytes: the machine's, or less if a container or a batch job sets a limit."""
    return min([psutil.virtual_memory().available, *_left_in_groups()])


def _left_in_groups() -> Iterator[int]:
    """Under the limit of this process's control group, and of each above it. Linux only."""
    lines = _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else []
    for _, controller, path in (line.split(":", 2) for line in lines):
        if controller not in _FILES:
            continue
        (limit, use, prefix), own = _FILES[controller], Path(path.lstrip("/"))
        for group in (_GROUPS / controller / each for each in (own, *own.parents)):
            with suppress(OSError, ValueError):  # A group may be hidden, or its limit be "max".
                left = int((group / limit).read_text()) - int((group / use).read_text())
                with suppress(OSError):  # Cached files count as used, but give way.
                    stats = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
                    left += sum(int(stats.get(f"{prefix}{k}active_file", 0)) for k in ("", "in"))
                yield max(left, 0)
