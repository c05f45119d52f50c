"""``predict --geojson``: each slide's patches, as tiles that QuPath imports."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from bayesmil.io.atomic import atomic_path
from bayesmil.io.outputs import TILES_START

KIND = "file of tiles"
_CLASSES = {"Positive": [213, 94, 0], "Undecided": [160, 160, 160], "Negative": [0, 114, 178]}
"""With the colours of a map's last panel. QuPath needs one for each class."""
_TILE = (
    '{{"type":"Feature","geometry":{{"type":"Polygon","coordinates":'
    "[[[{1},{0}],[{3},{0}],[{3},{2}],[{1},{2}],[{1},{0}]]]}},"
    '"properties":{{"objectType":"tile",{4}"measurements":{5}}}}}'
)


def write_tiles(path: Path, boxes: np.ndarray, table: pd.DataFrame, name: str) -> None:
    """`table` has these boxes' rows of `predict_interval`, whose mean is to have this `name`."""
    values = table[["mean", "lower", "upper"]].to_numpy().reshape(len(boxes), -1)
    classes = [f"_{own}" for own in table["class"].unique()] if "class" in table else [""]
    columns = [end + own for own in classes for end in (name, "lower", "upper")]
    lines = pd.DataFrame(values, columns=columns).to_json(orient="records", lines=True).splitlines()
    kinds, texts = np.zeros(len(boxes), int), [""]
    if columns[0] == "probability":
        kinds = 1 - (values[:, 1] > 0.5) + (values[:, 2] < 0.5)
        texts = [
            f'"classification":{json.dumps({"name": k, "color": v})},' for k, v in _CLASSES.items()
        ]
    rows = zip(boxes.round().astype(int).tolist(), kinds, lines, strict=True)
    tiles = ",\n".join(_TILE.format(*box, texts[kind], own) for box, kind, own in rows)
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(path, KIND) as temporary:
        temporary.write_text(f"{TILES_START}\n{tiles}\n]}}\n", encoding="utf-8")
