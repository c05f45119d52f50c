import pickle
import shutil
import weakref
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold, cross_val_predict

import bayesmil as bm
from bayesmil.io.slide_file import SlideFeatures

GRID = np.column_stack(np.divmod(np.arange(30), 5)) * 224 + [1000, 50]


def write(path, features=None, coords=GRID, **attributes):
    with h5py.File(path, "w") as file:
        if features is not None:
            file["features"] = features
        if coords is not None:
            file["coords"] = coords
            file["coords"].attrs.update(attributes)


@pytest.fixture
def arrays(tmp_path, monkeypatch):
    """Sixteen slides of eight patients in slides/, with labels.csv among them."""
    monkeypatch.chdir(tmp_path)
    Path("slides").mkdir()
    values = np.random.default_rng(0).normal(size=(16, 30, 4)).astype(np.float32)
    values[1::2, :3, 0] += 4
    for k, features in enumerate(values):
        write(f"slides/s.{k:02}.h5", features)
    rows = [f"p{k // 2},s.{k:02},{'tumor' if k % 2 else 'normal'}\n" for k in range(16)]
    Path("slides/labels.csv").write_text("case_id,slide_id,label\n" + "".join(rows[::-1]))
    return values


def read(**options):
    return bm.read_bags("slides", labels="labels.csv", **options)


def test_a_folder_gives_bags_boxes_and_patients(arrays, monkeypatch):
    Path("slides/._s.00.h5").write_text("a file manager's note")
    bags, y = read()
    monkeypatch.chdir("slides")
    assert bags.ids.tolist() == [f"s.{k:02}" for k in range(16)]
    assert bags.groups.tolist() == [f"p{k // 2}" for k in range(16)]
    assert y.tolist() == [0, 1] * 8
    assert bags.boxes[0].dtype == np.int32
    assert bags.boxes[0][1].tolist() == [274, 1000, 498, 1224]
    np.testing.assert_array_equal(list(pickle.loads(pickle.dumps(bags))), arrays)


def test_clams_subfolder_and_scan_names(arrays):
    Path("clam").mkdir()
    shutil.move("slides", "clam/h5_files")
    pd.DataFrame({"wsi": [f"s.{k:02}.svs" for k in range(16)], "label": [0, 1] * 8}).to_csv("l.csv")
    assert bm.read_bags("clam", labels="l.csv")[1].tolist() == [0, 1] * 8
    assert bm.read_bags("clam")[1] is None
    assert bm.read_bags(".")[0].ids.tolist() == [f"s.{k:02}" for k in range(16)]


def test_patch_sizes_and_half_precision(arrays):
    write("slides/s.00.h5", arrays[0].astype(np.float16), patch_size_level0=512)
    write("slides/s.01.h5", arrays[1], patch_size=56, patch_level=1)
    write("slides/s.02.h5", arrays[2], np.vstack([GRID[:15], GRID[15:] + 7]))
    write("slides/s.03.h5", arrays[3, :1], GRID[:1])
    bags, _ = read()
    assert [box[0, 2] - box[0, 0] for box in bags.boxes[:4]] == [512, 224, 224, 224]
    assert bags[0].dtype == np.float32
    np.testing.assert_array_equal(bags[0], arrays[0].astype(np.float16))


def test_all_unusable_slides_are_named_at_once(arrays):
    write("slides/s.00.h5", np.empty((0, 4)), GRID[:0])
    write("slides/s.01.h5", np.empty(0), None)
    write("slides/s.02.h5")
    write("slides/s.03.h5", np.ones(4))
    write("slides/s.04.h5", np.ones((30, 5)))
    Path("slides/s.05.h5").write_bytes(Path("slides/s.05.h5").read_bytes()[:900])
    write("slides/s.06.h5", arrays[6], GRID[:9])
    Path("slides/s.07.h5").rename("slides/extra.h5")
    table = Path("slides/labels.csv")
    table.write_text(table.read_text().replace("s.08,normal", "s.08,"))
    with pytest.raises(ValueError, match=r"10 slides.*skip_unusable") as error:
        read()
    with pytest.warns(UserWarning, match="skipped 10 slides") as caught:
        bags, y = read(skip_unusable=True)
    for text in (str(error.value), str(caught[0].message)):
        for part in (
            "no tissue: 's.00', 's.01'",
            "no features: 's.02'",
            "embedding, not patches: 's.03'",
            "5 features, where most slides have 4: 's.04'",
            "not HDF5: 's.05'",
            "per patch: 's.06'",
            "no file: 's.07'",
            "no label: 'extra', 's.08'",
        ):
            assert part in text
    np.testing.assert_array_equal(list(bags), arrays[9:])
    assert y.tolist() == [1, 0, 1, 0, 1, 0, 1]


def test_clams_own_patch_file_is_refused(shared):
    with pytest.raises(ValueError, match=r"no slide can be used.*no features: 'coords_only'"):
        bm.read_bags(shared / "formats/clam", skip_unusable=True)


@pytest.mark.parametrize("kind", ["link", "soft link", "storage", "virtual"])
def test_other_files_are_not_followed(arrays, kind):
    write("other.h5", arrays[0])
    with h5py.File("slides/s.00.h5", "w") as file:
        file["coords"] = GRID
        if kind == "link":
            file["features"] = h5py.ExternalLink("../other.h5", "features")
        elif kind == "soft link":
            file["outside"] = h5py.ExternalLink("../other.h5", "/")
            file["features"] = h5py.SoftLink("/outside/features")
        elif kind == "storage":
            file.create_dataset("features", data=arrays[0], external=[("raw", 0, 480)])
        else:
            layout = h5py.VirtualLayout((30, 4), "f4")
            layout[:] = h5py.VirtualSource("../other.h5", "features", (30, 4))
            file.create_virtual_dataset("features", layout)
    with pytest.raises(ValueError, match=r"features (behind a link|in external storage).*'s.00'"):
        read()


def test_a_file_that_changes_or_vanishes(arrays):
    bags, y = read()
    write("slides/s.00.h5", arrays[0, :5], GRID[:5])
    Path("slides/s.01.h5").unlink()
    with pytest.raises(ValueError, match=r"s\.00\.h5 has changed"):
        bm.MIRVM(inference="laplace").fit(bags, y)
    with pytest.raises(ValueError, match=r"s\.01\.h5 .* cannot be reached"):
        bags[1]


def test_nothing_is_read_before_it_is_needed(arrays, monkeypatch):
    seen, original = [], h5py.Dataset.__getitem__

    def spy(data, key):
        if data.name == "/features":
            seen.append(Path(data.file.filename).stem)
        return original(data, key)

    model = bm.MIRVM(inference="laplace").fit(arrays, [0, 1] * 8)
    monkeypatch.setattr(h5py.Dataset, "__getitem__", spy)
    bags = pickle.loads(pickle.dumps(bm.Bags(read()[0][2:])))
    assert repr(bags) == "Bags(14 bags, 420 instances, 4 features)"
    assert not seen
    model.predict_proba(bags[[3]])
    assert set(seen) == {"s.05"}


@pytest.mark.parametrize(("estimator", "streamed"), [(bm.MIRVM, True), (bm.MultiTaskMIRVM, False)])
def test_results_equal_those_in_memory(arrays, monkeypatch, estimator, streamed):
    if estimator is bm.MultiTaskMIRVM:
        table = pd.read_csv("slides/labels.csv")
        pd.concat([table.assign(task="a"), table[:12].assign(task="b")]).to_csv("labels.csv")
    stored, y = read()
    assert len(stored) == (16 if estimator is bm.MIRVM else 28)
    values = [arrays[int(name[2:])] for name in stored.ids]

    def results(bags):
        model = estimator(inference="laplace", draws=200, random_state=0)
        held_out = cross_val_predict(
            model, bags, y, groups=stored.groups, cv=GroupKFold(2), method="predict_proba"
        )
        table = model.fit(bags, y).predict_interval(bags, "instance")
        return np.r_[held_out[:, 1], table["mean"], table["upper"]]

    if streamed:
        monkeypatch.setattr("bayesmil.data.access.LARGE", 1)
        monkeypatch.setattr("bayesmil.data.access.BLOCK_VALUES", 80)
    in_memory = bm.Bags(values, tasks=stored.tasks, groups=stored.groups, boxes=stored.boxes)
    expected = results(in_memory)
    np.testing.assert_allclose(results(stored), expected, atol=1e-5)


def test_a_streamed_fit_holds_few_slides_at_once(arrays, monkeypatch):
    for k, features in enumerate(arrays):
        write(f"slides/s.{k:02}.h5", np.tile(features, (70, 1)), None)
    held, counts, original = [], [], SlideFeatures.__getitem__

    def spy(features, rows):
        values = original(features, rows)
        if len(values) > 500:  # Not a small sample.
            held[:] = [ref for ref in held if ref() is not None] + [weakref.ref(values)]
        counts.append(len(held))
        return values

    monkeypatch.setattr(SlideFeatures, "__getitem__", spy)
    monkeypatch.setattr("bayesmil.data.access.LARGE", 1)
    monkeypatch.setattr("bayesmil.data.access.BLOCK_VALUES", 8400)
    monkeypatch.setattr("bayesmil.inference.fit._AFFORDABLE", 0)
    monkeypatch.setattr("bayesmil.data.shards.allowed_threads", lambda: 1)
    bm.MIRVM(inference="laplace").fit(*read())
    assert 1 <= max(counts) <= 4


@pytest.mark.filterwarnings("ignore:The fit did not converge")
def test_sccmil_predicts(arrays):
    bags, y = read()
    model = bm.SCCMIL(n_subcategories=2, inference="map", random_state=0).fit(arrays, y)
    np.testing.assert_allclose(model.predict_proba(bags), model.predict_proba(arrays))


def test_stamps_layout_and_a_leading_axis(arrays):
    with h5py.File("slides/s.00.h5", "w") as file:
        file["feats"], file["coords"] = arrays[0].astype(np.float16), GRID * 0.5 + 0.25
        file.attrs.update(unit="um", tile_size_um=256.0, tile_size_px=224)
    write("slides/s.01.h5", arrays[1][None], GRID[None])
    write("slides/s.02.h5", arrays[2][None])
    bags, _ = read()
    np.testing.assert_allclose(list(bags), arrays, atol=0.01)
    assert bags.boxes[0][1].tolist() == [137, 500, 393, 756]
    np.testing.assert_array_equal(bags.boxes[1], bags.boxes[3])
    np.testing.assert_array_equal(bags._items[1][5:9], arrays[1, 5:9])


@pytest.mark.parametrize("given", ["clam", "clam/h5_files"])
def test_a_slide_that_clam_did_not_finish(arrays, given):
    Path("clam/pt_files").mkdir(parents=True)
    shutil.move("slides", "clam/h5_files")
    assert len(bm.read_bags(given)[0]) == 16  # The .pt files were deleted.
    for k in range(15):
        Path(f"clam/pt_files/s.{k:02}.pt").touch()
    with pytest.raises(ValueError, match=r"1 slide .*unfinished extraction.*'s\.15'"):
        bm.read_bags(given)
    with pytest.warns(UserWarning, match="skipped 1 slide"):
        assert len(bm.read_bags(given, skip_unusable=True)[0]) == 15


@pytest.mark.parametrize(
    "layout",
    [
        {"chunks": (1, 5)},
        {"chunks": (32, 5), "dtype": "f2"},
        {"chunks": (7, 5), "dtype": ">f8"},
        {"chunks": (7, 2)},
        {"chunks": (7, 5), "compression": "gzip"},
    ],
    ids=str,
)
def test_any_layout_of_chunks_reads_as_h5py_does(tmp_path, layout):
    """Trident appends to two arrays in turn, so that their chunks alternate in the file."""
    rows = np.random.default_rng(0).normal(size=(300, 5))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        features = file.create_dataset("features", (300, 5), **{"dtype": "f4"} | layout)
        coords = file.create_dataset("coords", (300, 2), "i4", chunks=(1, 2))
        for start in (100, 0, 200):
            features[start : start + 100], coords[start : start + 100] = (
                rows[start : start + 100],
                1,
            )
            file.flush()
        expected = features[:]
    (stored,) = bm.read_bags(tmp_path)[0]._items
    for some in (slice(None), slice(95, 205), slice(299, 400), slice(3, 4)):
        np.testing.assert_array_equal(stored[some], expected[some])
