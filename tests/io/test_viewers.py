"""Tiles for QuPath, and outlines from it and from ASAP."""

import json
import sys
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pandas as pd
import pytest
import shapely
import tifffile

import bayesmil as bm
from bayesmil.cli import main

GRID = np.column_stack(np.divmod(np.arange(20), 4)) * 256
"""x and y, of five columns and four rows."""
X = np.random.default_rng(0).normal(size=(12, 20, 3)).astype("f4")
X[1::2, :4, 0] += 4


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    fitted = bm.MIRVM(inference="laplace", draws=200, random_state=0).fit(X, [0, 1] * 6)
    bm.save(fitted, path := tmp_path_factory.mktemp("viewers") / "m.nc")
    return path


@pytest.fixture(autouse=True)
def bags(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("trident", "stamp", "drawn"):
        Path(folder).mkdir()
    for k in range(2):
        with h5py.File(f"trident/s.{k}.h5", "w") as file:
            file["features"], file["coords"] = X[k], GRID
            file["coords"].attrs["patch_size_level0"] = 256
        with h5py.File(f"stamp/s.{k}.h5", "w") as file:
            file["feats"], file["coords"] = X[k], GRID / 2
            file.attrs.update(unit="um", tile_size_um=128.0, tile_size_px=224)
    return bm.read_bags("trident")[0]


def predict(model, folder, *flags):
    return main(
        ["predict", str(model), folder, "-o", "b.csv", "--no-maps", "--geojson", "t", *flags]
    )


def tiles(name="s.1"):
    features = json.loads(Path(f"t/{name}.geojson").read_text())["features"]
    bounds = [shapely.geometry.shape(own["geometry"]).bounds for own in features]
    return np.array(bounds), [own["properties"] for own in features]


def test_a_tile_for_each_instance(model, bags):
    assert predict(model, "trident", "--instances", "i.csv") == predict(model, "trident") == 0
    bounds, known = tiles()
    np.testing.assert_array_equal(bounds, np.c_[GRID, GRID + 256])
    measured = pd.DataFrame([own["measurements"] for own in known])
    np.testing.assert_allclose(measured, pd.read_csv("i.csv")[list(measured)][20:], atol=1e-9)
    assert list(measured) == ["probability", "lower", "upper"]
    assert {(own["objectType"], len(own["classification"]["color"])) for own in known} == {
        ("tile", 3)
    }
    names = np.select(
        [measured.lower > 0.5, measured.upper < 0.5], ["Positive", "Negative"], "Undecided"
    )
    assert [own["classification"]["name"] for own in known] == names.tolist()


def test_a_patients_slides_get_a_file_each(model):
    Path("l.csv").write_text("patient,slide\np,s.0\np,s.1\n")
    assert predict(model, "trident", "--labels", "l.csv", "--bag", "patient") == 0
    for name in ("s.0", "s.1"):
        np.testing.assert_array_equal(tiles(name)[0], np.c_[GRID, GRID + 256])


def test_a_users_outlines_are_not_replaced(model, capsys):
    (
        Path("t").mkdir(),
        Path("t/s.1.geojson").write_text('{"type":"FeatureCollection","features":[]}'),
    )
    assert predict(model, "trident") == 1
    assert "is no file of tiles" in capsys.readouterr().err


def test_micrometres_become_the_scans_pixels(model, capsys):
    assert predict(model, "stamp") == 1
    assert "--mpp" in capsys.readouterr().err
    assert predict(model, "stamp", "--mpp", "0.25") == 0
    np.testing.assert_array_equal(tiles()[0], 2 * np.c_[GRID, GRID + 256])
    Path("scans").mkdir()
    for k in range(2):
        about = "Aperio Image Library\n32x32|AppMag = 20|MPP = 0.5"
        pixels = np.zeros((32, 32, 3), "u1")
        tifffile.imwrite(
            f"scans/s.{k}.svs", pixels, tile=(16, 16), description=about, metadata=None
        )
    assert predict(model, "stamp", "--scans", "scans") == 0
    np.testing.assert_array_equal(tiles()[0], np.c_[GRID, GRID + 256])


def feature(shape, name=None, kind="annotation"):
    known = {"objectType": kind} | ({"classification": {"name": name}} if name else {})
    return {"type": "Feature", "geometry": shapely.geometry.mapping(shape), "properties": known}


def marked(bags, *features, **options):
    """The column and row of each positive patch of the second slide."""
    content = {"type": "FeatureCollection", "features": features}
    Path("drawn/s.1.svs - Series 1.geojson").write_text(json.dumps(content))
    first, second = bm.read_annotations("drawn", bags, **options)
    assert np.isnan(first).all()
    return {tuple(place) for place in (GRID[second == 1] // 256).tolist()}


SQUARE, MIDDLE = shapely.box(0, 0, 768, 768), shapely.box(250, 250, 520, 520)
RING = {(x, y) for x in range(3) for y in range(3)} - {(1, 1)}
CORNER = shapely.box(1100, 800, 1110, 810)


def test_bounds_to_which_qupath_crops(model, bags, monkeypatch):
    class Scan(SimpleNamespace):
        def __enter__(self):
            return self

        def __exit__(self, *_):
            pass

    known = {"openslide.bounds-x": "512", "openslide.bounds-y": "256"}
    monkeypatch.setitem(
        sys.modules, "openslide", SimpleNamespace(OpenSlide=lambda _: Scan(properties=known))
    )
    Path("scans").mkdir(), Path("scans/s.0.mrxs").touch(), Path("scans/s.1.mrxs").touch()
    assert predict(model, "trident", "--scans", "scans") == 0
    np.testing.assert_array_equal(tiles()[0][:, :2], GRID - [512, 256])
    assert marked(bags, feature(shapely.box(5, 5, 9, 9)), scans="scans") == {(2, 1)}


@pytest.mark.filterwarnings("error")
def test_holes_parts_and_classes(bags):
    assert marked(bags, feature((SQUARE - MIDDLE) | CORNER)) == RING | {(4, 3)}
    around = feature(shapely.box(0, 0, 2000, 2000), "Normal")
    assert marked(bags, feature(SQUARE, "Tumor"), feature(MIDDLE, "Negative"), around) == RING
    assert marked(bags) == set()
    crossed = shapely.Polygon([(0, 0), (512, 256), (512, 0), (0, 256)])
    assert marked(bags, feature(crossed)) == {(0, 0), (1, 0)}
    both = feature(SQUARE, "Stroma"), feature(CORNER, "Necrosis")
    with pytest.raises(ValueError, match=r"'Necrosis', 'Stroma'.*--outlined"):
        marked(bags, *both)
    assert marked(bags, *both, positive="necrosis") == {(4, 3)}
    assert marked(bm.read_bags("stamp")[0], feature(CORNER), mpp=0.25) == {(2, 1)}


def test_what_is_not_used_is_named(bags):
    with pytest.warns(UserWarning, match="'Stroma' are not positive"):
        assert marked(bags, feature(SQUARE, "Stroma"), feature(CORNER, "Tumor")) == {(4, 3)}
    with pytest.warns(UserWarning, match="2 points, lines, tiles"):
        assert not marked(bags, feature(SQUARE, "Positive", "tile"), feature(shapely.Point(5, 5)))
    with pytest.warns(UserWarning, match="no patch lies in its outlines"):
        marked(bags, feature(shapely.box(9000, 9000, 9100, 9100)))
    with pytest.warns(UserWarning, match="took the outlines of 'Necrosis' as positive"):
        assert marked(bags, feature(CORNER, "Necrosis"), feature(SQUARE, "No tumor")) == {(4, 3)}
    marked(bags, feature(CORNER.buffer(5), "Tumor"), feature(CORNER, "Ignore*"))
    assert np.isnan(bm.read_annotations("drawn", bags)[1]).tolist() == [False] * 19 + [True]
    Path("drawn/s.0.geojson").write_text("{")
    with pytest.raises(ValueError, match=r"s\.0\.geojson: the GeoJSON is truncated"):
        bm.read_annotations("drawn", bags)


@pytest.mark.parametrize("groups", [("_0", "_2"), ("Tumor", "Exclusion"), ("metastases", "normal")])
def test_camelyon(model, bags, groups, capsys):
    def annotation(shape, group):
        points = reversed([*enumerate(shape.exterior.coords[:-1])])
        listed = "".join(f'<Coordinate Order="{k}" X="{x}" Y="{y}"/>' for k, (x, y) in points)
        inner = f"<Coordinates>{listed}</Coordinates>"
        return f'<Annotation Type="Polygon" PartOfGroup="{group}">{inner}</Annotation>'

    drawn = "".join(map(annotation, (SQUARE, MIDDLE), groups))
    Path("drawn/s.1.xml").write_text(
        f"<ASAP_Annotations><Annotations>{drawn}</Annotations></ASAP_Annotations>"
    )
    labels = bm.read_annotations("drawn", bags)[1]
    assert {tuple(place) for place in (GRID[labels == 1] // 256).tolist()} == RING
    if groups[0] == "_0":
        assert (
            main(["calibrate", str(model), "trident", "--annotations", "drawn", "-o", "c.nc"]) == 0
        )
        assert "8 positive and 12 negative instances" in capsys.readouterr().out
