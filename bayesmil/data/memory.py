"""Refuse, before it starts, work that cannot fit in memory."""

import psutil

_USABLE = 0.5
"""The sizes are estimates, and other programs need room too."""


class TooLargeError(MemoryError, ValueError):
    """A file exceeds a limit, or a request needs more memory than the machine has free."""


def require_memory(n_values: float, what: str, instead: str) -> None:
    """Raise if `n_values` float64 numbers would take more than half of the free memory."""
    needed = 8.0 * n_values
    if needed > 1e8 and needed > _USABLE * (free := psutil.virtual_memory().available):
        raise TooLargeError(
            f"{what} would need about {needed / 1e9:,.1f} GB of memory, over half of the "
            f"{free / 1e9:,.1f} GB that is free. {instead}"
        )
