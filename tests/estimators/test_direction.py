"""Which class a single instance can cause, on simulated bags."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict

import bayesmil as bm
from bayesmil.cli import main
from benchmarks import data
from tests.estimators.test_focus import QUICK, ring, whole, witnesses

X, Y = witnesses(0, 90, 10)


def test_clear_evidence_overrules_recoded_labels():
    words = np.where(Y, "cancer", "normal")
    with pytest.warns(UserWarning, match="Took 0 as the positive class.*evidence is clear"):
        proba = cross_val_predict(bm.MIRVM(**QUICK), X, words, cv=3, method="predict_proba")
    assert roc_auc_score(Y, proba[:, 0]) > 0.95


def test_the_fit_is_then_that_of_the_right_way_round_and_so_is_a_transfer():
    with pytest.warns(UserWarning, match="pass positive=1"):
        turned = bm.MultiTaskMIRVM(**QUICK).fit(X, 1 - Y)
    right = bm.MultiTaskMIRVM(**QUICK).fit(X, Y)
    assert (turned.positive_, right.positive_) == (0, 1)
    np.testing.assert_allclose(turned.predict_proba(X), right.predict_proba(X)[:, ::-1])
    assert turned.transfer(X[:10], 1 - Y[:10]).positive_ == 0


def test_a_given_positive_class_stands():
    assert bm.MIRVM(positive=1, **QUICK).fit(X, 1 - Y).positive_ == 1


def test_rare_witnesses_in_large_bags_settle_it_too(monkeypatch):
    monkeypatch.setattr("bayesmil.inference.fit._AFFORDABLE", 0)
    bags, y = witnesses(0, 60, 300)
    bags[y == 1, 0, 0] += 2
    with pytest.warns(UserWarning, match="Took 0"):
        assert bm.MIRVM(**QUICK).fit(bags, 1 - y).positive_ == 0


def test_a_kernel_judges_witnesses_that_no_line_finds():
    bags, y = ring(2)
    for labels in (1 - y, np.where(y, "a", "b"), np.where(y, "b", "a")):
        with pytest.warns(UserWarning, match="Took"):
            model = bm.MIRVM(kernel="rbf", n_landmarks=20, **QUICK).fit(bags, labels)
        assert model.positive_ == labels[1]


def test_the_order_of_two_names_changes_nothing():
    bags, y = whole(0, 80, 10)
    with pytest.warns(UserWarning, match="as the positive class"):
        fits = [bm.MIRVM(**QUICK).fit(bags, np.where(y, name, "m")) for name in "az"]
    first, second = (model.predict_proba(bags) for model in fits)
    np.testing.assert_allclose(first, second[:, ::-1])


@pytest.mark.filterwarnings("error:Took")
def test_labels_stand_on_noise_and_on_the_whole_bag():
    for seed in range(3):
        bags, y = whole(seed, 60, 10)
        for labels in (y, 1 - y, np.random.default_rng(seed).permutation(y)):
            assert bm.MIRVM(**QUICK).fit(bags, labels).positive_ == 1


def test_elephants_stay_positive(shared):
    """Under the heavy-tailed prior alone, the evidence favours the other class by seven."""
    elephant = data.load("elephant")
    assert bm.MIRVM(**QUICK).fit(elephant.bags, elephant.y).positive_ == 1


def test_the_commands_follow_the_settled_class(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(np.vstack(X), columns=[*"abcd"])
    words = np.where(Y, "normal", "cancer")
    table.assign(bag=np.arange(90).repeat(10), label=words.repeat(10)).to_csv("d.csv", index=False)
    assert main(["fit", "d.csv", "--inference", "laplace", "-o", "m.nc"]) == 0
    assert "Took 'normal' as the positive class" in capsys.readouterr().err
    assert main(["predict", "m.nc", "d.csv", "-o", "p.csv"]) == 0
    assert ((found := pd.read_csv("p.csv"))["prediction"] == words).mean() > 0.9
    assert roc_auc_score(Y, found["probability"]) > 0.95
    assert main(["report", "m.nc", "d.csv", "--positive", "cancer", "-o", "r.html"])
    assert "cancer is the model's negative class" in capsys.readouterr().err
    assert main(["evaluate", "d.csv", "--inference", "laplace", "--folds", "3", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["scores"]["auc"]["value"] > 0.95
    assert (
        main(["fit", "d.csv", "--inference", "laplace", "--positive", "cancer", "-o", "m.nc"]) == 0
    )
    assert bm.load("m.nc").positive_ == 1


def test_a_transfer_names_its_class_and_a_sensitivity_holds_that_of_the_labels(tmp_path, capsys):
    source, data, new = (str(tmp_path / name) for name in ("source.nc", "d.npz", "new.nc"))
    with pytest.warns(UserWarning, match="Took 0"):
        bm.save(bm.MultiTaskMIRVM(**QUICK).fit(X, 1 - Y), source)
    np.savez(data, X=np.vstack(X), sizes=np.full(90, 10), y=1 - Y)
    assert main(command := ["fit", data, "--transfer-from", source, "-o", new]) == 0
    assert "The model's positive class is 0" in capsys.readouterr().out
    assert main([*command, "--sensitivity", "0.9"]) == 0
    assert bm.load(new).positive_ == 1


def test_a_source_with_reversed_labels_does_not_turn_a_new_site_round():
    old = bm.datasets.make_bags(150, 8, 3, random_state=3)
    new = bm.datasets.make_bags(330, coef=old.coef, random_state=13)
    own, how = (new.bags[:30], new.y[:30]), {"inference": "laplace", "random_state": 0}
    with warnings.catch_warnings(action="ignore"):
        source = bm.MIRVM(**how).fit(old.bags, 1 - old.y)
        model = source.transfer(*own)
        joint = bm.MultiTaskMIRVM(borrow="all", **how)
        joint.fit(*bm.Bags.from_tasks({"old": (old.bags, 1 - old.y), "new": own}))
    assert (source.positive_, model.positive_, joint.positive_) == (0, 1, 1)
    assert model.score(new.bags[30:], new.y[30:]) > 0.7
