from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import bayesmil as bm
from bayesmil.cli import main

GRADES = ["0", "2", "1", "3"] * 4
VALUES = np.random.default_rng(0).random((16, 16, 16))
VALUES[1::2, :8, :8] += 1


@pytest.fixture(params=["table", "npy", "csv", "png"])
def write(request, tmp_path, monkeypatch):
    """Gives the arguments that name simulated bags with these labels."""
    monkeypatch.chdir(tmp_path)
    kind, ids = request.param, [f"b{k:02}" for k in range(16)]

    def write(labels):
        if kind == "table":
            table = pd.DataFrame(np.vstack(VALUES)).add_prefix("f")
            table = table.assign(bag=np.repeat(ids, 16), label=np.repeat(labels, 16))
            table.to_csv("data", index=False)
            return "data"
        Path("data").mkdir(exist_ok=True)
        pd.DataFrame({"id": ids, "label": labels}).to_csv("data/labels.csv", index=False)
        for name, bag in zip(ids, VALUES, strict=True):
            if kind == "png":
                Image.fromarray((bag * 127).astype(np.uint8)).save(f"data/{name}.png")
            else:
                (np.save if kind == "npy" else np.savetxt)(f"data/{name}.{kind}", bag)
        return "data --labels data/labels.csv"

    write.fit = "-o m.nc --inference laplace" + " --patch-size 8" * (kind == "png")
    return write


def test_several_positive_classes_and_missing_labels(write, capsys):
    def run(command, status=0):
        assert main(command.split()) == status
        return "".join(capsys.readouterr())

    data = write(["NA", "?", *GRADES[2:]])
    said = run(f"fit {data} {write.fit} --positive 2,3", 1)
    assert "--skip-unusable" in said
    said = run(f"fit {data} {write.fit} --positive 3 --positive 2 --skip-unusable")
    assert "positive: 2 or 3 (7 " in said
    assert "the classes 0, 1 all count as negative" in said
    model = bm.load("m.nc")
    assert getattr(model, "steps", [(0, model)])[-1][1].class_names_[1] == "2 or 3"

    run(
        f"predict m.nc {data} -o p.csv --no-maps"
        if "--labels" in data
        else "predict m.nc data -o p.csv"
    )
    assert len(pd.read_csv("p.csv")) == 16
    assert "no label" in run(f"report m.nc {data} -o r.html", 1)
    data = write(["NA", *GRADES[1:]])
    said = run(f"report m.nc {data} -o r.html --skip-unusable")
    assert "positive: 2 or 3 (8 bags); negative: not 2 or 3 (7)" in said
