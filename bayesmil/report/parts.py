"""What the template lays out: tables, interval bars and embedded pictures."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from io import BytesIO

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from PIL import Image


@dataclass(frozen=True)
class Bar:
    """A point and its interval on an axis from 0 to 1, whose middle is marked."""

    point: float
    lower: float
    upper: float
    tone: str = "plain"

    @classmethod
    def around_zero(cls, point: float, lower: float, upper: float, *, limit: float) -> "Bar":
        """On an axis from `-limit` to `limit`, coloured by its side if it excludes zero."""
        tone = "up" if lower > 0 else "down" if upper < 0 else "faint"
        point, lower, upper = (0.5 + x / (2 * limit or 1) for x in (point, lower, upper))
        return cls(point, lower, upper, tone)


@dataclass(frozen=True)
class Table:
    """Rows that map headings to text, or to a `Bar`. The first column names the row."""

    caption: str
    rows: Sequence[Mapping[str, object]]


def embedded(figure: Figure, *, photograph: bool = False) -> str:
    """Close a figure, and return it as a data URI."""
    buffer = BytesIO()
    try:
        if photograph:
            figure.savefig(
                buffer, format="jpeg", dpi=130, bbox_inches="tight", pil_kwargs={"quality": 88}
            )
        else:
            with plt.rc_context({"svg.hashsalt": "bayesmil"}):  # The same page every time.
                figure.savefig(buffer, format="svg", metadata={"Date": None})
    finally:
        plt.close(figure)
    kind = "jpeg" if photograph else "svg+xml"
    return f"data:image/{kind};base64,{b64encode(buffer.getvalue()).decode()}"


def thumbnail(pixels: np.ndarray) -> str:
    """RGB values from 0 to 1, as a small JPEG's data URI."""
    image = Image.fromarray((255 * pixels).round().astype(np.uint8))
    image.thumbnail((192, 192))
    image.save(buffer := BytesIO(), "jpeg", quality=90)
    return f"data:image/jpeg;base64,{b64encode(buffer.getvalue()).decode()}"


def counted(count: int, noun: str) -> str:
    """Such as "1 patch" or "1,200 patches"."""
    return f"{count:,} {noun if count == 1 else plural(noun)}"


def plural(noun: str) -> str:
    return noun + ("es" if noun.endswith("ch") else "s")
