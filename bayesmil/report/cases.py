"""Single bags: those that the model is least sure of, and region maps."""

from dataclasses import dataclass

import numpy as np

from bayesmil.images import region_map
from bayesmil.images.maps import RegionMap
from bayesmil.plots.regions import region_overlay, scale_end
from bayesmil.report.parts import PROB, Bar, Table, embedded
from bayesmil.report.subject import Subject
from bayesmil.runtime import progress_bar

_UNCERTAIN, _MAPS_OF_EACH_KIND, _MAP_PIXELS = 10, 3, 600


@dataclass(frozen=True)
class Map:
    """The picture of the bag at `index`, and why it was chosen."""

    index: int
    reason: str
    picture: str


def uncertain(subject: Subject) -> Table:
    """The bags whose probability is nearest one half."""
    chosen = _by_doubt(subject)[:_UNCERTAIN]
    instances = subject.model.predict_instance_proba(subject.bags[chosen])
    rows = []
    for k, proba in zip(chosen, instances, strict=True):
        row: dict[str, object] = {
            subject.bag.capitalize(): subject.name(k),
            "Probability" + " (interval)" * subject.has_intervals: subject.estimate(k),
            "0 to 100%": Bar(*subject.predictions.iloc[k][["mean", "lower", "upper"]]),
        }
        if subject.y is not None:
            row["Label"] = subject.label(k)
        if subject.images is None:
            row[f"Likeliest {subject.instance}"] = f"{proba.argmax() + 1} of {len(proba)}"
        if subject.seen.any():
            row["In training"] = "yes" if subject.seen[k] else "no"
        rows.append(row)
    return Table(f"The {len(rows)} nearest to 50%, of {len(subject.bags):,}", rows)


def maps(subject: Subject) -> list[Map]:
    """Of the most probable and the most uncertain bags, chosen without a look at their labels."""
    if subject.bags.boxes is None:
        return []
    likeliest = np.argsort(-subject.proba, kind="stable")[:_MAPS_OF_EACH_KIND]
    doubtful = [k for k in _by_doubt(subject) if k not in likeliest][:_MAPS_OF_EACH_KIND]
    reasons = dict.fromkeys(likeliest, "most probable") | dict.fromkeys(doubtful, "least certain")
    with progress_bar(True, "Drawing maps", 2 * len(reasons), "step") as bar:
        regions, drawn = {}, []
        for k in reasons:
            regions[k] = _regions(subject, k)
            bar.update()
        end = max(scale_end(each.mean) for each in regions.values())  # One scale for the page.
        for k, reason in reasons.items():
            drawn.append(Map(k, reason, _picture(subject, regions[k], end)))
            bar.update()
    return drawn


def _by_doubt(subject: Subject) -> np.ndarray:
    return np.argsort(np.abs(subject.proba - 0.5), kind="stable")


def _regions(subject: Subject, k: int) -> RegionMap:
    image = None if subject.images is None else subject.images[k]
    bag = subject.bags[[k]]
    return region_map(subject.model, bag, image=image, max_side=_MAP_PIXELS, prob=PROB, crop=True)


def _picture(subject: Subject, regions: RegionMap, end: float) -> str:
    figure = region_overlay(regions, vmax=end)
    if not subject.has_intervals:
        # A map of zero widths would pass for certainty.
        panels = 2 + (regions.image is not None)
        figure.axes[-1].remove()
        figure.axes[panels - 1].remove()
        figure.axes[-1].set_xlabel(f"P(patch positive)\nscale: 0 to {end:g}")
    return embedded(figure, photograph=True)
