"""The commands, on labels beyond yes and no."""

import json
from contextlib import chdir
from functools import cache
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import bayesmil as bm
from bayesmil.cli import main
from tests.outcomes import KINDS, LEAST_SCORE, simulate
from tests.quick import laplace

FLAGS = {"classes": "", "labels": "--label wren,owl", "survival": "--label time,event"}


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("outcomes")):
        for kind in KINDS:
            bags, y = simulate(kind)
            labels = y if isinstance(y, pd.DataFrame) else pd.DataFrame({"label": y})
            labels = labels.assign(bag=bags.ids)
            rows = pd.DataFrame(np.concatenate(list(bags)), columns=bags.feature_names)
            rows["bag"] = bags.ids.repeat(bags.sizes)
            rows.merge(labels).to_csv(f"{kind}.csv", index=False)
            labels.assign(age=np.arange(150) % 7, site=[*"abc"] * 50).to_csv(
                f"{kind}-by-bag.csv", index=False
            )
        rows.to_csv("bare.csv", index=False)
        Path("slides").mkdir()
        with h5py.File("slides/b0.h5", "w") as file:
            file["features"], file["coords"] = bags[0], [(0, 9 * k) for k in range(len(bags[0]))]
        yield


def flags(kind):
    return FLAGS.get(kind, f"--outcome {kind}")


def run(line, status=0):
    assert main(line.split()) == status


@cache
def fitted(kind):
    """The name of a model that the command has fitted with its defaults."""
    run(f"fit {kind}.csv {flags(kind)} -o {kind}.nc")
    return f"{kind}.nc"


@pytest.mark.parametrize("kind", KINDS)
def test_the_scores_are_scikit_learns_of_the_written_predictions(kind, capsys):
    data = f"bare.csv --labels {kind}-by-bag.csv {flags(kind)} --covariates age"
    run(laplace(f"evaluate {data} --hold-out site --predictions held.csv --json"))
    result, held = json.loads(capsys.readouterr().out), pd.read_csv("held.csv")
    proba = held.filter(like="probability_")
    if kind == "classes":
        expected = {
            "accuracy": metrics.accuracy_score(held["label"], held["prediction"]),
            "balanced_accuracy": metrics.balanced_accuracy_score(held["label"], held["prediction"]),
            "log_loss": metrics.log_loss(held["label"], proba),
            "mean_auc": metrics.roc_auc_score(held["label"], proba, multi_class="ovr"),
        }
        counts = metrics.confusion_matrix(held["label"], held["prediction"])
        assert result["confusion"] == counts.tolist()
    elif kind == "labels":
        expected = {"mean_auc": metrics.roc_auc_score(held[["wren", "owl"]], proba)}
    elif kind == "survival":
        later = (held["time"].to_numpy() > held[["time"]].to_numpy()) & held[["event"]].to_numpy()
        expected = {"c_index": (held["risk"].to_numpy() < held[["risk"]].to_numpy())[later].mean()}
        assert (
            sum(group["events"] for group in result["risk_groups"].values()) == held["event"].sum()
        )
    else:
        inside = held["label"].between(held["new_lower"], held["new_upper"])
        expected = {
            "r2": metrics.r2_score(held["label"], held["prediction"]),
            "mean_absolute_error": metrics.mean_absolute_error(held["label"], held["prediction"]),
            "interval_coverage": inside.mean(),
        }
    assert result["outcome"] == kind
    assert {name: result["scores"][name]["value"] for name in expected} == pytest.approx(expected)
    name = next(iter(expected))
    alone, gain = (result["covariates"][part][name] for part in ("scores", "gains"))
    assert gain["value"] == pytest.approx(expected[name] - alone["value"])
    assert gain["lower"] > 0
    assert alone["value"] < 0.65  # The covariate is noise.
    assert [*result["sites"]] == ["a", "b", "c"]


@pytest.mark.parametrize("kind", KINDS)
def test_from_a_table_to_predictions_and_a_report(kind, capsys):
    run(laplace(f"evaluate {kind}.csv {flags(kind)} --folds 2"))
    run(f"predict {fitted(kind)} {kind}.csv -o bags.csv --instances instances.csv")
    model, bags = bm.load(fitted(kind)), simulate(kind)[0]
    assert model.feature_names_in_.tolist() == ["u", "v", "w"]
    assert model.score(*simulate(kind, 300, seed=1)) > LEAST_SCORE[kind]
    written = pd.read_csv("bags.csv")
    columns = "^probability" if kind in ("classes", "labels") else "^(prediction|risk)"
    expected = model.predict_interval(bags)["mean"]
    np.testing.assert_allclose(
        written.filter(regex=columns).to_numpy().ravel(), expected, atol=1e-5
    )
    assert len(pd.read_csv("instances.csv")) == len(model.predict_interval(bags, "instance"))

    run(f"report {fitted(kind)} {kind}.csv -o report.html")
    assert "Not held-out" in Path("report.html").read_text(encoding="utf-8")
    run(f"calibrate {fitted(kind)} bare.csv --annotations bare.csv -o other.nc", 1)
    assert "is for two classes" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("kind", "maps"), [("classes", {"b0-owl-map", "b0-wren-map"}), ("survival", {"b0-map"})]
)
def test_slides_get_maps_and_a_report_needs_no_labels(kind, maps):
    run(f"predict {fitted(kind)} slides -o bags.csv --maps {kind}")
    assert {path.stem for path in Path(kind).iterdir()} == maps
    run(f"report {fitted(kind)} slides -o report.html")
    page = Path("report.html").read_text(encoding="utf-8")
    assert "No labels" in page
    assert "Region map of b0" in page


def test_a_table_may_lack_the_labels_but_not_a_column_that_was_named(capsys):
    run(f"report {fitted('survival')} bare.csv -o report.html")
    assert "found no columns time, event" in capsys.readouterr().out
    run(f"report {fitted('survival')} survival.csv --group ward -o report.html", 1)
    printed = capsys.readouterr()
    assert "there is no column 'ward'" in printed.err
    assert "No labels" not in printed.out


def test_a_report_does_not_call_its_labels_unused(capsys):
    model = fitted("count")
    capsys.readouterr()
    run(f"report {model} bare.csv --labels count-by-bag.csv -o report.html")
    printed = capsys.readouterr().out
    assert "label: column 'label'" in printed
    assert "'label'" not in printed.split("not used:")[1].splitlines()[0]


def test_several_columns_of_labels_as_users_save_them():
    clean, y = bm.read_bags("survival.csv", label=["time", "event"])
    table = pd.read_csv("survival.csv").rename(columns={"time": "Months", "event": "Status"})
    table["Status"] = table["Status"].map({True: "Dead", False: "alive"})
    table.to_csv("typed.csv", sep=";", decimal=",", index=False)
    run(laplace("fit typed.csv --label months,status --outcome survival -o model.nc"))
    run("predict model.nc bare.csv -o bags.csv --curves curves.csv")
    expected = (
        bm.MILSurvival(inference="laplace", random_state=0).fit(clean, y).predict_survival(clean)
    )
    np.testing.assert_allclose(pd.read_csv("curves.csv")["survival"], expected["mean"], atol=1e-5)
    table.loc[table["bag"] == "b7", "Status"] = None
    table.to_csv("gap.csv", index=False)
    with pytest.raises(ValueError, match=r"'Status' is empty.*b7"):
        bm.read_bags("gap.csv", label=["Months", "Status"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("count.csv", "say what they are with --outcome"),
        ("count.csv --outcome share", "A share is at most 1"),
        ("count.csv --outcome survival --label label", "needs several columns"),
        ("labels.csv --label wren,owl --outcome share", "several columns of labels need"),
        ("count.csv --outcome count --model sccmil", "--model sccmil does not apply"),
        ("classes.csv --sensitivity 0.9", "--sensitivity does not apply to --outcome classes"),
        ("classes.csv --background robin", "--background must be one of none, owl, wren"),
        ("classes.csv --positive owl --pooling mean", "--pooling does not apply"),
    ],
)
def test_what_is_unclear_or_idle_is_refused(line, message, capsys):
    run(f"fit {line} -o refused.nc", 1)
    assert message in capsys.readouterr().err
