"""`bayesmil report`, read as a browser would read it. All data are simulated."""

import re
import shutil
from base64 import b64decode
from contextlib import chdir
from copy import copy
from html.parser import HTMLParser
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import confusion_matrix, roc_auc_score

import bayesmil as bm
from bayesmil.cli import main
from bayesmil.report.page import write_report
from bayesmil.report.subject import Subject
from tests.quick import laplace

QUICK = {"draws": 100, "random_state": 0}
MARKUP = "<em id=x>a & 'b'</em>{{7*7}}"


class Page(HTMLParser):
    """The text of each section, and every tag with its attributes."""

    def __init__(self, path="r.html"):
        super().__init__()
        self.tags, self.parts, self.section = [], {}, "head"
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))
        if tag == "section":
            self.section = dict(attrs)["id"]

    def handle_data(self, data):
        self.parts.setdefault(self.section, []).extend(data.split())

    def __getitem__(self, section):
        return " ".join(self.parts[section])


def table(seed, n=40):
    """Bags numbered from 0, in which one instance with a large `a` causes cancer."""
    bag = np.repeat(np.arange(n), 4)
    frame = pd.DataFrame(np.random.default_rng(seed).normal(size=(4 * n, 3)), columns=[*"abc"])
    frame.loc[::8, "a"] += 3
    return frame.round(4).assign(bag=bag, label=np.where(bag % 2, "normal", "cancer"))


def bags_of(frame, **roles):
    bags, labels = bm.Bags.from_frame(frame, bag="bag", label="label", **roles)
    return bags, (labels == "cancer").astype(int)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("report")):
        table(0).to_csv("train.csv", index=False)
        assert main(["fit", "train.csv", "-o", "m.nc"]) == 0
    return folder


@pytest.fixture
def model(trained, tmp_path):
    shutil.copytree(trained, tmp_path, dirs_exist_ok=True)
    return bm.load("m.nc")


def report(frame, *flags):
    frame.to_csv("data.csv", index=False)
    assert main(["report", "m.nc", "data.csv", "-o", "r.html", *flags]) == 0
    return Page()


def named(model, *names):
    """As if fitted by the command, to a file whose labels are these words."""
    model = copy(model)
    model.class_names_ = np.array(names)
    return model


def render(model, bags, y):
    subject = Subject(named(model, "normal", "cancer"), bags, y)
    write_report(subject, Path("r.html"), data_name="data", model_name="model")
    return Page()


def test_new_bags_are_held_out_and_scored_as_by_scikit_learn(model):
    page = report(table(1))
    bags, y = bags_of(table(1))
    proba = model.predict_proba(bags)[:, 1]
    (tn, fp), (fn, tp) = confusion_matrix(y, proba > 0.5)
    assert page["performance"].startswith("Performance Held-out")
    auc = float(re.search(r"AUC ([\d.]+)", page["performance"])[1])
    assert auc == pytest.approx(roc_auc_score(y, proba), abs=6e-4)
    assert f"“cancer” {tp} {fn} “normal” {fp} {tn}" in page["performance"]
    assert "40 share an id" in page["summary"]
    assert "(interval) a raises" in page["relevance"]
    assert f"Likeliest instance {np.abs(proba - 0.5).argmin()} " in page["uncertain"]
    assert all(
        check.message in page["summary" if check.name == "focus" else "diagnostics"]
        for check in model.diagnose().checks
    )
    links = [attrs[key] for _, attrs in page.tags for key in ("src", "href") if key in attrs]
    assert links
    assert all(link.startswith(("data:", "#")) for link in links)
    assert not {"script", "link"} & {tag for tag, _ in page.tags}


def test_a_renamed_and_shuffled_copy_is_not_held_out(model):
    copy = table(0).sample(frac=1, random_state=0)
    page = report(copy.assign(bag="new" + copy["bag"].astype(str)))
    assert page["performance"].startswith("Performance Not held-out")
    assert page["calibration"].startswith("Calibration Not held-out")


def test_a_mixture_is_scored_without_training_bags_or_their_patients(model):
    new = table(1).assign(bag=lambda frame: frame["bag"] + 100)
    frame = pd.concat([table(0, n=40), new])
    frame["patient"] = frame["bag"].replace({100: 0, 101: 1, 102: 2})
    page = report(frame, "--group", "patient")
    bags, y = bags_of(new[new["bag"] > 102])
    assert "only the 37 held-out bags. Left out: 40 that" in page["performance"]
    assert "3 with the id or the patient of a training bag" in page["performance"]
    assert f"call for {(model.predict(bags) == model.classes_[y]).sum()} of 37" in page["summary"]


@pytest.mark.usefixtures("model")
def test_no_labels_and_one_class():
    page = report(table(1).drop(columns="label"))
    assert "No labels" in page["summary"]
    assert not {"performance", "calibration"} & set(page.parts)
    page = report(table(1).query("label == 'normal'"))
    assert "Every scored bag is “normal”" in page["performance"]
    assert "Sensitivity" not in page["performance"]
    assert "calibration" not in page.parts


@pytest.mark.parametrize(
    ("estimator", "section", "expected"),
    [
        (
            bm.MIRVM(kernel="rbf", n_landmarks=20, inference="laplace", **QUICK),
            "relevance",
            "of training slide",
        ),
        (bm.SCCMIL(n_subcategories=3, n_init=1, **QUICK), "relevance", "of 3 sub-categories"),
        (
            bm.SCCMIL(n_subcategories=3, inference="map", random_state=0),
            "summary",
            "point estimate",
        ),
        (bm.SCCMIL(n_subcategories=3, loss="margin", **QUICK), "summary", "generalised posterior"),
        (bm.AutoMIL(weights="equal", **QUICK), "relevance", "training examples 33%"),
    ],
    ids=["kernel", "sccmil", "map", "margin", "automil"],
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_every_estimator_with_boxes(estimator, section, expected):
    bags, y = bags_of(table(1, n=2))
    boxes = [[top, left, top + 9, left + 9] for top in (0, 9) for left in (0, 9)]
    page = render(estimator.fit(*bags_of(table(0))), bm.Bags(bags, boxes=[boxes] * 2), y)
    assert expected in page[section]
    assert ("interval" in page["uncertain"]) == (expected != "point estimate")
    assert "Shown: 2 of 2 slides" in page["maps"]
    assert not re.search(r"\b(nan|None|inf)\b", " ".join(map(page.__getitem__, page.parts)))


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_tasks_and_users_text_stay_text(kernel):
    def marked(seed):
        frame = table(seed).rename(columns={"a": f"feature{MARKUP}"})
        frame["site"] = np.where(frame["bag"] < 20, f"task{MARKUP}", "south")
        return bags_of(frame.assign(bag=frame["bag"].astype(str) + MARKUP), task="site")

    settings = {"kernel": kernel} | ({"n_landmarks": 20} if kernel == "rbf" else {})
    model = bm.MultiTaskMIRVM(inference="laplace", **settings, **QUICK).fit(*marked(0))
    bags, y = marked(1)
    subject = Subject(named(model, f"no{MARKUP}", f"yes{MARKUP}"), bags, y)
    write_report(subject, Path("r.html"), data_name=MARKUP, model_name=MARKUP)
    page = Page()
    assert "em" not in {tag for tag, _ in page.tags}
    assert f"Task task{MARKUP}:" in page["relevance"]
    assert "Task south:" in page["relevance"]
    assert "south 20 " in page["performance"]
    for section in ["head", "data", "performance", "calibration", "uncertain"]:
        assert MARKUP in page[section]


def test_a_folder_of_images_gets_maps():
    rng = np.random.default_rng(0)
    for k in range(8):
        pixels = rng.integers(100, 140, (64, 64, 3), dtype=np.uint8)
        pixels[8:24:2, 8:24] += 100 * (k % 2)
        path = Path("photos", "yes" if k % 2 else "no", f"{k}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path)
    assert main(laplace("fit photos -o m.nc --patch-size 32 --jobs 1").split()) == 0
    assert main(["report", "m.nc", "photos", "-o", "r.html", "--jobs", "1"]) == 0
    page = Page()
    assert "Not held-out" in page["summary"]
    assert page["maps"].count("Used in training") == 6
    pictures = [a for tag, a in page.tags if tag == "img"]
    assert sum(a["alt"].startswith("Region map") for a in pictures) == 6

    # The first map is of a positive image, and its first patch is the model's highest there.
    first = next(a for a in pictures if a["alt"].startswith("The patch"))
    path = next(a["alt"] for a in pictures if a["alt"].startswith("Region")).split()[-1]
    extractor, model = bm.load("m.nc")
    bag = extractor.transform([Path("photos", path)])
    top, left, bottom, right = bag.boxes[0][model.predict_instance_proba(bag)[0].argmax()]
    assert first["alt"] == f"The patch at x {left}, y {top}"
    shown = Image.open(BytesIO(b64decode(first["src"].split(",")[1]))).convert("L")
    true = Image.open(Path("photos", path)).crop((left, top, right, bottom)).convert("L")
    assert np.abs(np.subtract(shown, true, dtype=float)).mean() < 5


@pytest.mark.usefixtures("model")
def test_an_input_is_never_overwritten(capsys):
    before = Path("train.csv").read_bytes()
    assert main(["report", "m.nc", "train.csv", "-o", "train.csv"]) == 1
    assert "is also an input" in capsys.readouterr().err
    assert Path("train.csv").read_bytes() == before
