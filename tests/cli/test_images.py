import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedGroupKFold, cross_val_predict

import bayesmil as bm
from bayesmil.cli import main
from bayesmil.datasets import make_retina_images
from bayesmil.images import PatchExtractor, extractor, read_folder

SMALL = "--patch-size 48 --stride 40 --jobs 1 --inference laplace"


@pytest.fixture(scope="module")
def data():
    return make_retina_images(12, size=128, contrast=0.3, random_state=0)


@pytest.fixture
def table(data, tmp_path, monkeypatch):
    """The images in eyes/cancer and eyes/normal, two of them in new/, and labels.csv."""
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame({"file": [f"{k:03}" for k in range(12)], "patient": np.arange(12) // 2})
    frame["finding"] = np.where(data.y, "cancer", "normal")
    for folder in ("eyes/cancer", "eyes/normal", "new"):
        Path(folder).mkdir(parents=True)
    for image, name, label in zip(data.images, frame.file, frame.finding, strict=True):
        Image.fromarray(image).save(f"eyes/{label}/{name}.PNG")
    Image.fromarray(data.images[data.y.argmax()]).save("new/a.png")
    Image.fromarray(data.images[data.y.argmin()]).save("new/a.tif")
    Path("eyes/cancer/._000.PNG").write_text("a file manager's note")
    Path("eyes/scan.dcm").touch()
    frame.to_csv("labels.csv", sep=";", index=False)
    return frame


def run(command):
    return main(command.split())


def test_subfolders_and_a_table_give_the_same_labels(table):
    by_folder, by_table = read_folder("eyes"), read_folder("eyes", labels="labels.csv")
    assert by_folder.ids == by_table.ids == sorted(table.finding + "/" + table.file + ".PNG")
    assert by_folder.y.tolist() == by_table.y.tolist() == [1] * 6 + [0] * 6
    assert by_table.groups == [str(int(path.stem) // 2) for path in by_table.images]
    assert by_table.unused == ["scan.dcm"]


def test_predict_writes_boxes_and_a_map_for_each_image(table):
    assert run(f"fit eyes -o m.nc {SMALL} --focus 1") == 0
    assert run("predict m.nc new -o out.csv --instances patches.csv") == 0
    bags, patches = pd.read_csv("out.csv"), pd.read_csv("patches.csv")
    assert bags[["bag", "prediction"]].values.tolist() == [["a.png", "cancer"], ["a.tif", "normal"]]
    model, paths = bm.load("m.nc"), ["new/a.png", "new/a.tif"]
    np.testing.assert_allclose(bags["probability"], model.predict_proba(paths)[:, 1])
    boxes = np.concatenate(model[0].transform(paths).boxes)
    np.testing.assert_array_equal(patches[["top", "left", "bottom", "right"]], boxes)
    with (
        Image.open("out-maps/a.png-map.png") as first,
        Image.open("out-maps/a.tif-map.png") as second,
    ):
        assert first.tobytes() != second.tobytes()


def test_evaluate_describes_each_image_once_and_keeps_patients_together(table, capsys, monkeypatch):
    calls, describe = [], extractor.describe
    monkeypatch.setattr(extractor, "describe", lambda p: calls.append(1) or describe(p))
    assert run(f"evaluate eyes --labels labels.csv --folds 3 {SMALL}") == 0
    assert len(calls) == 12

    found = read_folder("eyes", labels="labels.csv")
    bags = PatchExtractor(patch_size=48, stride=40).transform(found.images)
    folds = StratifiedGroupKFold(3, shuffle=True, random_state=0)
    proba = cross_val_predict(
        bm.MIRVM(inference="laplace", random_state=0),
        bm.Bags(bags, groups=found.groups),
        found.y,
        groups=found.groups,
        cv=folds,
        method="predict_proba",
    )
    printed = float(re.search(r"log loss +([\d.]+)", capsys.readouterr().out)[1])
    assert printed == pytest.approx(log_loss(found.y, proba), abs=1e-3)


def test_evaluate_learns_a_dictionary_per_fold_from_descriptors_computed_once(table, monkeypatch):
    seen, calls = [], []
    fit, sift = PatchExtractor.fit, extractor.rnfl.dense_sift
    monkeypatch.setattr(PatchExtractor, "fit", lambda self, X: seen.append(set(X)) or fit(self, X))
    monkeypatch.setattr(extractor.rnfl, "dense_sift", lambda p: calls.append(1) or sift(p))
    assert run(f"evaluate eyes --folds 2 --image-features RNFL --longest-side 128 {SMALL}") == 0
    assert (len(calls), len(seen[0] | seen[1]), len(seen[0] & seen[1])) == (12, 12, 0)


def test_a_task_column_gives_a_multi_task_model(table):
    table.assign(task=["x", "y"] * 6).to_csv("labels.csv", index=False)
    assert run(f"fit eyes --labels labels.csv -o m.nc {SMALL}") == 0
    assert run("predict m.nc new -o out.csv --as-task y --no-maps") == 0
    assert pd.read_csv("out.csv")["task"].tolist() == ["y", "y"]
    assert not Path("out-maps").exists()
    assert run("fit eyes -o t.nc --transfer-from m.nc") == 0
    assert bm.load("t.nc")[0].patch_size == 48


def test_mistakes_are_named(table, capsys):
    assert run(f"fit eyes -o m.nc {SMALL}") == 0
    Path("new/broken.jpg").write_text("not a picture")
    for command, message in {
        "fit new -o x.nc": "no label for 'a.png', 'a.tif', 'broken.jpg'",
        "fit eyes/cancer --labels labels.csv -o x.nc": "but no file",
        "fit eyes --labels labels.csv -o labels.csv": "also an input",
        "fit eyes -o x.nc --features rnfl": "use --image-features",
        "fit eyes -o x.nc --group patient": "needs a table",
        "fit labels.csv -o x.nc --patch-size 8": "--patch-size is for a folder",
        "predict m.nc labels.csv -o x.csv": "was fitted on images",
        "predict m.nc new -o x.csv --maps new/maps": "would mix with the images",
        "predict m.nc new -o new/a.png --no-maps": "is no table of bags",
        "predict m.nc new -o x.csv": "broken.jpg is not a readable",
    }.items():
        assert run(command) == 1
        assert message in capsys.readouterr().err
    assert not [*Path().glob("x*")]
