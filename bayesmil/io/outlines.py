"""Label patches by the polygons that were drawn on their slides, in QuPath or in ASAP."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from defusedxml import ElementTree

from bayesmil.bags import Bags, vocabulary
from bayesmil.bags.patients import on_slide, slides_of
from bayesmil.bags.words import normalise, side, spaced
from bayesmil.images.loading import SUFFIXES as IMAGES
from bayesmil.io.formats.detect import unpacked
from bayesmil.io.limits import parsing
from bayesmil.io.scans import Scans
from bayesmil.io.slides import SlideIndex
from bayesmil.io.table import naming
from bayesmil.io.unusable import some
from bayesmil.runtime import progress_bar, warn

type Outlines = dict[str, list[Any]]
"""Polygons by their class, which is empty for those that have none."""

_SLIVER = 0.01
"""In pixels. A patch that only touches a polygon is outside it."""


def outline_labels(
    files: list[Path], bags: Bags, positive: Collection[str], scans: Scans
) -> list[np.ndarray]:
    """1 for a patch that overlaps a positive polygon, and NaN on a slide that has no file."""
    assert bags.boxes is not None
    owners = defaultdict(list)
    for k in range(len(bags)):
        for slide in slides_of(bags, k):
            owners[str(slide or bags.ids[k])].append(k)
    index, drawn = SlideIndex([*owners], "slide", IMAGES), dict[str, tuple[Path, Outlines]]()
    for file in files:
        with naming(file):
            # QuPath names an image by its file, and then by its series.
            stem = re.sub(r"(?i)(\.(geojson|json|xml|gz|zip))+$", "", file.name)
            if len(found := index.find(stem) or index.find(stem.rpartition(" - ")[0])) != 1:
                raise ValueError(f"{stem!r} must be one slide's name, such as {index.names[0]!r}")
            if (slide := index.names[found[0]]) in drawn:
                raise ValueError(f"{drawn[slide][0]} is for the same slide")
            drawn[slide] = file, _outlines(file)
    chosen = _positive_classes({name for _, own in drawn.values() for name in own}, positive)
    labels = [np.full(size, np.nan) for size in bags.sizes]
    with progress_bar(True, "Placing outlines", len(drawn), "slide") as bar:
        for slide, (file, outlines) in drawn.items():
            scale, origin = scans.placing(bags, slide)
            for k in owners[slide]:
                own = on_slide(bags, k, slide)
                boxes = bags.boxes[k][own] * scale - origin * (".xml" not in file.name.lower())
                labels[k][own] = marks = _marks(boxes, outlines, chosen)
                if chosen & {*outlines} and not (marks == 1).any():
                    warn(f"{file}: no patch lies in its outlines; are they in the slide's pixels?")
            bar.update()
    return labels


def _marks(boxes: np.ndarray, outlines: Outlines, chosen: set[str]) -> np.ndarray:
    top, left, bottom, right = (boxes + _SLIVER * np.array([1, 1, -1, -1])).T
    patches, marks = shapely.STRtree(shapely.box(left, top, right, bottom)), np.zeros(len(boxes))

    def of(wanted: Any) -> np.ndarray:
        return np.array([p for name, own in outlines.items() if wanted(name) for p in own], object)

    holes = shapely.STRtree(of(lambda name: name not in chosen and _side(name) < 0))
    for polygon in of(chosen.__contains__):
        # A smaller negative region cuts a hole, whereas a larger one only surrounds it.
        near = holes.geometries[holes.query(polygon, "intersects")]
        polygon = polygon.difference(shapely.union_all(near[shapely.area(near) < polygon.area]))
        marks[patches.query(polygon, "intersects")] = 1
    marks[patches.query(of(lambda k: normalise(k) == "ignore"), "intersects")[1]] = np.nan
    return marks


def _side(name: str) -> int:
    """CAMELYON16 calls its tumour `_0` and `_1`, and what is excluded from that `_2`."""
    if vocabulary.NOT_OUTLINED.match(spaced(name)):
        return -1
    words = vocabulary.OUTLINED
    return words.get(name) or words.get(normalise(name)) or (0 if name.isdecimal() else side(name))


def _positive_classes(classes: set[str], named: Collection[str]) -> set[str]:
    listed = some(sorted(repr(name or "unclassified") for name in classes), 20)
    if named:
        keys = {name: normalise(name or "unclassified") for name in classes}
        if absent := [name for name in named if normalise(name) not in keys.values()]:
            raise ValueError(f"no outline has the class {absent[0]!r}; they have {listed}")
        return {name for name, key in keys.items() if key in map(normalise, named)}
    # In QuPath, a class that ends in * is not counted.
    unknown = {name for name in classes if not _side(name) and not name.endswith("*")}
    if not (chosen := {name for name in classes if _side(name) > 0}):
        if len(unknown) > 1:
            raise ValueError(
                f"the outlines have the classes {listed}; name the positive ones with "
                "positive= (--outlined)"
            )
        for name in unknown - {""}:
            warn(f"took the outlines of {name!r} as positive; positive= (--outlined) settles that")
        return unknown
    if unknown:
        others = some(sorted(repr(name or "unclassified") for name in unknown), 20)
        warn(f"outlines of {others} are not positive, unless positive= (--outlined) names them")
    return chosen


def _outlines(file: Path) -> Outlines:
    found, others = defaultdict(list), 0
    content, is_xml = unpacked(file), ".xml" in file.name.lower()
    with parsing("XML of ASAP" if is_xml else "GeoJSON"):
        for name, shape in _asap(content) if is_xml else _geojson(json.loads(content)):
            # A freehand outline often crosses itself.
            whole = shapely.make_valid(shape, method="structure", keep_collapsed=False)
            polygons = [part for part in shapely.get_parts(shapely.get_parts(whole)) if part.area]
            others += not polygons
            for polygon in polygons:
                found[name].append(polygon)
    if others:
        warn(
            f"{file}: {others} points, lines, tiles or detections are no outlines, and are not used"
        )
    return dict(found)


def _geojson(value: Any) -> Iterator[tuple[str, Any]]:
    """A collection of features, a list of them, one feature or a bare geometry."""
    if isinstance(value, list) or "features" in value:
        for own in value if isinstance(value, list) else value["features"]:
            yield from _geojson(own)
        return
    known = value.get("properties") or {}
    kind = known.get("objectType") or known.get("object_type") or str(value.get("id"))
    name = known.get("classification") or ""
    if isinstance(name, dict):
        name = name.get("name") or ": ".join(name.get("names", ()))
    geometry = value.get("geometry", value)
    drawn = geometry and not re.fullmatch(
        r"(?i)(path)?(tile|cell|detection|tma_?core|root)(object)?", kind
    )
    yield name, shapely.geometry.shape(geometry) if drawn else shapely.Point()


def _asap(content: bytes) -> Iterator[tuple[str, Any]]:
    if (root := ElementTree.fromstring(content)).tag != "ASAP_Annotations":
        raise ValueError(f"it begins with {root.tag}, not ASAP_Annotations")
    for own in root.iter("Annotation"):
        points = sorted(own.iter("Coordinate"), key=lambda point: int(point.get("Order", 0)))
        xy = [[float(point.get(axis).replace(",", ".")) for axis in "XY"] for point in points]
        is_area = len(xy) > 2 and own.get("Type", "").lower() not in (
            "dot",
            "pointset",
            "measurement",
        )
        group = own.get("PartOfGroup", "")
        yield group * (group != "None"), shapely.Polygon(xy) if is_area else shapely.Point()
