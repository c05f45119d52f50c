"""Where a slide's patches lie in the pixels that a slide viewer shows."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from bayesmil.bags import Bags
from bayesmil.bags.vocabulary import SCANS
from bayesmil.io.folders import files_below
from bayesmil.io.label_table import NameIndex
from bayesmil.io.limits import parsing
from bayesmil.io.table import naming, option


@dataclass(frozen=True)
class Scans:
    """The scanned slides' `folder`, or their micrometres per pixel."""

    folder: Path | None = None
    mpp: float | None = None

    def __post_init__(self) -> None:
        if self.mpp is not None and not 0 < self.mpp < np.inf:
            raise ValueError(f"{option('mpp')} must be above 0, such as 0.25; got {self.mpp}")

    def placing(self, bags: Bags, slide: str) -> tuple[float, np.ndarray]:
        """The full-resolution pixels in a unit of its boxes; and where QuPath's image begins.

        QuPath crops some formats, such as MIRAX, to their bounds. The origin is as boxes are.
        """
        known = self._properties(slide) if self.folder else {}
        origin = np.tile([float(known.get(f"openslide.bounds-{axis}", 0)) for axis in "yx"], 2)
        if (microns := bags._microns.get(slide)) is None:
            return 1.0, origin
        if not (mpp := float(known.get("openslide.mpp-x", self.mpp or 0))):
            raise ValueError(
                f"the patches of {slide!r} are placed in micrometres, and its file does not say "
                f"how many are a pixel of the scan; pass {option('mpp')} or {option('scans')}"
            )
        return microns / mpp, origin

    @cached_property
    def _files(self) -> NameIndex:
        assert self.folder is not None
        names = [name for name in files_below(self.folder) if name.lower().endswith(SCANS)]
        return NameIndex(names, "scan", SCANS)

    def _properties(self, slide: str) -> dict[str, str]:
        try:
            from openslide import OpenSlide
        except ImportError:
            raise ImportError('scans need OpenSlide: pip install "bayesmil[slides]"') from None
        assert self.folder is not None
        if len(found := self._files.find(slide)) != 1:
            raise ValueError(f"{self.folder} needs one scan of {slide!r}, but has {len(found)}")
        path = self.folder / self._files.names[found[0]]
        with naming(path), parsing("scan"), OpenSlide(path) as scan:
            return dict(scan.properties)
