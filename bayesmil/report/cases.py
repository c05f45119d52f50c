"""Single bags: those that are unusual, those that the model is least sure of, and region maps."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesmil.estimators.findings import most_unusual, of_class
from bayesmil.images.loading import as_float
from bayesmil.images.maps import Patches, RegionMap
from bayesmil.outcomes.scores import chance
from bayesmil.plots.regions import region_overlay, scale_end
from bayesmil.report.parts import Table, embedded, thumbnail
from bayesmil.report.subject import Subject
from bayesmil.runtime import progress_bar

_UNCERTAIN, _UNUSUAL, _MAPS_OF_EACH_KIND, _MAP_PIXELS = 10, 25, 3, 600
_TOP_PATCHES = 6


@dataclass(frozen=True)
class Patch:
    """Where it lies, its estimate in words, and its pixels if the bag has a photograph."""

    place: str
    estimate: str
    picture: str | None


@dataclass(frozen=True)
class Map:
    """The picture of the bag at `index`, why it was chosen, and its highest patches."""

    index: int
    reason: str
    picture: str
    slide: str | None
    patches: list[Patch]
    has_verdicts: bool


def uncertain(subject: Subject) -> Table:
    """The bags that the model is least sure of."""
    rows, top = [], "Likeliest" if subject.outcome.instance_is_probability else "Highest"
    for k in subject.by_doubt[:_UNCERTAIN]:
        row = _row(subject, k)
        if subject.images is None:
            proba = subject.instance_scores(k)
            where = (
                ""
                if subject.bags.slides is None
                else f", in {subject.bags.slides[k][proba.argmax()]}"
            )
            row[f"{top} {subject.instance}"] = f"{proba.argmax() + 1} of {len(proba)}{where}"
        if subject.seen.any():
            row["In training"] = "yes" if subject.seen[k] else "no"
        rows.append(row)
    return Table(
        f"The {len(rows)} {subject.outcome.doubt(subject.columns)[1]}, of {len(subject.bags):,}",
        rows,
    )


def unusual(subject: Subject) -> Table | None:
    """The bags that are unlike the training bags, the most unlike first."""
    if not len(odd := most_unusual(subject.triage)):
        return None
    rows = [
        _row(subject, k) | {"What is unusual": reason, "p-value": f"{p:.2g}"}
        for k, p, reason in odd[["novelty", "reason"]].head(_UNUSUAL).itertuples()
    ]
    more = f"; the first {_UNUSUAL} are shown" * (len(odd) > _UNUSUAL)
    return Table(f"{len(odd):,} of {len(subject.bags):,}{more}", rows)


def _row(subject: Subject, k: int) -> dict[str, object]:
    row = {subject.bag.capitalize(): subject.name(k), **subject.cells(k)}
    return row if subject.y is None else row | {"Label": subject.label(k)}


def maps(subject: Subject) -> list[Map]:
    """Of the most probable and the most uncertain bags, chosen without a look at their labels."""
    if subject.bags.boxes is None:
        return []
    rank, first = subject.outcome.ranking(subject.columns)
    likeliest = np.argsort(-rank, kind="stable")[:_MAPS_OF_EACH_KIND]
    doubtful = [k for k in subject.by_doubt if k not in likeliest][:_MAPS_OF_EACH_KIND]
    reasons = dict.fromkeys(likeliest, first) | dict.fromkeys(doubtful, "least certain")
    with progress_bar(True, "Drawing maps", 2 * len(reasons), "step") as bar:
        regions, slides, top, drawn = {}, {}, {}, []
        for k in reasons:
            slides[k] = _likeliest_slide(subject, k)
            regions[k], top[k] = _regions(subject, k, slides[k])
            bar.update()
        end = max(scale_end(each.mean) for each in regions.values())  # One scale for the page.
        for k, reason in reasons.items():
            picture, verdicts = _picture(subject, regions[k], end), regions[k]._verdicts
            drawn.append(Map(k, reason, picture, slides[k], top[k], verdicts is not None))
            bar.update()
    return drawn


def _likeliest_slide(subject: Subject, k: int) -> str | None:
    if subject.bags.slides is None:
        return None
    return subject.bags.slides[k][subject.instance_scores(k).argmax()]


def _regions(subject: Subject, k: int, slide: str | None) -> tuple[RegionMap, list[Patch]]:
    image = subject.images and subject.images[slide or subject.bags.ids[k]]
    patches = Patches.of(subject.model, subject.bags[[k]], image, slide=slide)
    table = subject.model.predict_interval(patches.bag, "instance", prob=subject.prob)
    regions = patches.cropped().interval_map(table, subject.prob, _MAP_PIXELS, subject.class_of(k))
    own = of_class(table, subject.class_of(k)).iloc[patches.rows]
    shown = chance if regions._is_probability else "{:.2g}".format
    top = []
    for j in _highest_apart(patches.boxes, own["mean"]):
        (y0, x0, y1, x1), row = patches.boxes[j].clip(min=0), own.iloc[j]
        interval = f" ({shown(row['lower'])} to {shown(row['upper'])})" * subject.has_intervals
        pixels = None if patches.image is None else as_float(patches.image[y0:y1, x0:x1])
        picture = None if pixels is None else thumbnail(pixels)
        top.append(Patch(f"x {x0:,}, y {y0:,}", shown(row["mean"]) + interval, picture))
    return regions, top


def _highest_apart(boxes: np.ndarray, scores: pd.Series) -> list[int]:
    """The highest patches, leaving out any that overlaps a higher one."""
    left, chosen = np.argsort(-scores.to_numpy(), kind="stable"), list[int]()
    while len(left) and len(chosen) < _TOP_PATCHES:
        chosen.append(left[0])
        best, rest = boxes[left[0]], boxes[left := left[1:]]
        left = left[((rest[:, :2] >= best[2:]) | (rest[:, 2:] <= best[:2])).any(axis=1)]
    return chosen


def _picture(subject: Subject, regions: RegionMap, end: float) -> str:
    figure = region_overlay(regions, vmax=end)
    if not subject.has_intervals:
        # A map of zero widths would pass for certainty.
        panels = 2 + (regions.image is not None)
        figure.axes[-1].remove()
        figure.axes[panels - 1].remove()
        figure.axes[-1].set_xlabel(f"{regions._quantity}\nscale: 0 to {end:g}")
    return embedded(figure, photograph=True)
