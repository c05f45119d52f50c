"""`bayesmil calibrate` and the files that it reads. All data are simulated."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import bayesmil as bm
from bayesmil.cli import main

FAST = "--inference laplace"
VALUES = np.random.default_rng(0).normal(size=(16, 30, 3))
TRUTH = (np.random.default_rng(1).random((16, 30)) < 0.4) & (np.arange(16) % 2 == 1)[:, None]
VALUES[TRUTH, 0] += 3
NAMES = [f"s{k:02}" for k in range(16)]
BAGS = bm.Bags(VALUES, ids=NAMES)


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame({"bag": np.repeat(NAMES, 30), "instance": np.tile(np.arange(30), 16)})
    frame.assign(label=TRUTH.ravel().astype(int)).to_csv("notes.csv", index=False)
    frame["label"] = np.repeat(["normal", "tumor"] * 8, 30)
    frame[[*"abc"]] = VALUES.reshape(-1, 3)
    frame.to_csv("data.csv", index=False)
    return frame


def run(command):
    assert main(command.split()) == 0


def error(command, capsys):
    capsys.readouterr()
    assert main(command.split()) == 1
    return capsys.readouterr().err


def assert_calibrated(estimator, before, bags, labels):
    expected = before.calibrate_instances(bags, labels).predict_interval(bags, "instance")
    pd.testing.assert_frame_equal(estimator.predict_interval(bags, "instance"), expected)


def test_a_table_from_fit_to_report(table, capsys):
    run("fit data.csv -o m.nc")
    run("calibrate m.nc data.csv --annotations notes.csv -o c.nc")
    out, err = capsys.readouterr()
    assert f"{TRUTH.sum()} positive and {(~TRUTH).sum()} negative instances, in 16 of 16" in out
    assert "nnotations" not in err
    assert_calibrated(bm.load("c.nc"), bm.load("m.nc"), BAGS, TRUTH)
    for model, calibrated in {"m": False, "c": True}.items():
        run(f"predict {model}.nc data.csv -o {model}.csv --instances i.csv")
        assert ("do not say how many" in capsys.readouterr().out) != calibrated
        run(f"report {model}.nc data.csv -o r.html")
        page = Path("r.html").read_text(encoding="utf-8")
        assert ("calibrated on 8 annotated bags" in page) == calibrated
        assert ("are not their chances" in page) != calibrated
    assert Path("m.csv").read_text() == Path("c.csv").read_text()

    table.assign(label=table.label.where(table.bag != "s03", "normal")).to_csv("other.csv")
    run("calibrate m.nc other.csv --annotations notes.csv -o c.nc")
    assert "bag 's03' is labelled negative" in capsys.readouterr().err
    assert "also an input" in error(
        "calibrate m.nc data.csv --annotations notes.csv -o notes.csv", capsys
    )


def test_slides_with_reduced_masks(table, capsys):
    for folder in ("slides", "masks"):
        Path(folder).mkdir()
    for name, values, truth in zip(NAMES, VALUES, TRUTH, strict=True):
        with h5py.File(f"slides/{name}.h5", "w") as file:
            file["features"] = values
            file["coords"] = 640 + np.column_stack(np.divmod(np.arange(30), 5)[::-1]) * 64
        mask = np.pad(truth.reshape(6, 5), (10, 0)).astype(np.uint8)
        Image.fromarray(mask).save(f"masks/{name}_mask.png")
    table[["bag", "label"]].drop_duplicates().to_csv("labels.csv", index=False)
    run(f"fit slides --labels labels.csv -o m.nc {FAST}")
    command = "calibrate m.nc slides --annotations masks -o c.nc"
    assert "--mask-step" in error(command, capsys)
    run(f"{command} --mask-step 64")
    bags, _ = bm.read_bags("slides", labels="labels.csv")
    assert_calibrated(bm.load("c.nc"), bm.load("m.nc"), bags, TRUTH)


def test_images_with_masks(capsys):
    data = bm.datasets.make_retina_images(12, size=128, contrast=0.3, random_state=0)
    for folder in ("eyes/cancer", "eyes/normal", "masks"):
        Path(folder).mkdir(parents=True)
    for k, (image, mask) in enumerate(zip(data.images, data.masks, strict=True)):
        Image.fromarray(image).save(f"eyes/{'cancer' if mask.any() else 'normal'}/{k}.png")
        Image.fromarray(mask).save(f"masks/{k}.tif")
    run(f"fit eyes -o m.nc --patch-size 32 --stride 32 --jobs 1 {FAST}")
    command = "calibrate m.nc eyes --annotations masks -o c.nc --jobs 1"
    run(command)
    before, after, found = bm.load("m.nc"), bm.load("c.nc"), bm.images.read_folder("eyes")
    masks = [data.masks[int(path.stem)] for path in found.images]
    assert_calibrated(after[-1], before[-1], after[0].transform(found.images), masks)

    Image.new("L", (256, 256)).save("masks/0.tif")
    assert "(256, 256), but its image (128, 128)" in error(command, capsys)
    Path("masks/0.tif").rename("masks/stray.tif")
    assert "is a mask for 'stray', which is not among" in error(command, capsys)


@pytest.mark.parametrize(
    "text",
    [
        "bag,instance,label\ns01,2,1\ns01,0,0\ns02,1,\n",
        "Label;Slide ID;Patch\nyes;S01;2,0\nno;s01;0\n[Not Available];s02;1\n",
        "s01,2,1\ns01,0,0\ns01,0,0\n",
        "bag,label,instance,instance_label\ns01,1,2,TRUE\ns01,1,0,FALSE\ns02,0,1,NA\n",
    ],
)
def test_tables_as_people_write_them(text):
    Path("a.csv").write_text(text)
    expected = np.full((16, 30), np.nan)
    expected[1, [0, 2]] = 0, 1
    np.testing.assert_array_equal(bm.read_annotations("a.csv", BAGS), expected)


def test_a_task_column_tells_namesakes_apart():
    bags = bm.Bags(VALUES[:2, :2], ids=["a", "a"], tasks=["x", "y"])
    Path("a.csv").write_text("bag,task,instance,label\na,y,0,1\na,x,1,0\n")
    np.testing.assert_array_equal(bm.read_annotations("a.csv", bags), [[np.nan, 0], [1, np.nan]])
    Path("a.csv").write_text("bag,instance,label\na,0,1\n")
    with pytest.raises(ValueError, match=r"a \(task x\) or a \(task y\)"):
        bm.read_annotations("a.csv", bags)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("bag,label\ns01,1\n", "found no instance column"),
        ("bag,instance,label\ns01,0,1\ns99,0,1\n", "row 3 names the bag 's99'"),
        ("bag,instance,label\ns01,30,1\n", "row 2 has the instance '30'.* 0 to 29"),
        ("bag,instance,label\ns01,0,maybe\n", "row 2 has the label 'maybe'"),
        ("bag,instance,label\ns01,0,1\ns01,1,1\ns01,0,0\n", "rows 2, 4 .* conflicting"),
    ],
)
def test_bad_tables_are_refused(text, message):
    Path("a.csv").write_text(text)
    with pytest.raises(ValueError, match=f"a.csv: {message}"):
        bm.read_annotations("a.csv", BAGS)


def test_two_spellings_that_mark_one_instance_are_two_bags():
    Path("a.csv").write_text("bag,instance,label\ns01,0,1\nS01,0,1\nS01,1,0\n")
    with pytest.raises(ValueError, match="'S01', which is not among"):
        bm.read_annotations("a.csv", BAGS)
