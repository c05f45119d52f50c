"""The one rule for bags that cannot be used: name them all, in an error or, if asked, a warning."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

from bayesmil.runtime import warn

type Faults = defaultdict[str, list[str]]
"""The names of the bags that have each fault."""


class Patient(str):
    """A name among the `Faults` that is counted as a patient's."""


def some(items: Iterable[str], most: int = 8) -> str:
    """The first few items, and how many more there are."""
    listed = list(items)
    return ", ".join(listed[:most]) + (len(listed) > most) * f" and {len(listed) - most} more"


def settle(source: Path | str, faults: Faults, noun: str, *, skip: bool, any_left: bool) -> None:
    listed = "; ".join(
        f"{fault}: {some(map(repr, dict.fromkeys(names)), len(names) if any_left else 8)}"
        for fault, names in faults.items()
        if names
    )
    if not any_left:
        raise ValueError(f"{source}: no {noun} can be used. {listed}")
    named = {("patient" if type(k) is Patient else noun, k) for own in faults.values() for k in own}
    if counts := Counter(kind for kind, _ in sorted(named)):
        counted = " and ".join(f"{n} {kind}{'s' * (n != 1)}" for kind, n in counts.items())
        if not skip:
            raise ValueError(
                f"{source}: {counted} cannot be used ({listed}). To go on with the rest, pass "
                "skip_unusable=True (--skip-unusable)"
            )
        warn(f"{source}: skipped {counted} ({listed})")
