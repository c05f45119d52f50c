"""Which class is positive, wherever labels that are words reach an estimator."""

import numpy as np
import pytest

import bayesmil as bm
from bayesmil.cli import main
from tests.contract.helpers import easy_bags, frames, long_table

BAGS, Y = easy_bags(n_bags=60)
WORDS = np.where(Y, "cancer", "normal")


def test_unknown_words_go_by_the_evidence_and_say_so():
    with pytest.warns(UserWarning, match=r"Took 'mutant' as the positive class.*positive='wild'"):
        assert (
            bm.MIRVM(inference="laplace").fit(BAGS, np.where(Y, "mutant", "wild")).positive_
            == "mutant"
        )


def test_a_positive_class_that_no_bag_has_is_refused():
    with pytest.raises(ValueError, match="one of the labels 'cancer', 'normal'; got 'tumour'"):
        bm.MIRVM(positive="tumour").fit(BAGS, WORDS)


@pytest.mark.parametrize("mark", ["NA", "?", "[Not Available]"])
def test_a_missing_label_is_not_a_class(mark):
    with pytest.raises(ValueError, match=r"bag 0, 2, .* has no label"):
        bm.MIRVM(positive="cancer").fit(BAGS, np.where(Y, "cancer", mark))


def test_instance_metrics_take_the_estimators_positive_class():
    scores = bm.MIRVM(inference="laplace").fit(BAGS, WORDS).predict_instance_proba(BAGS)
    auc = bm.metrics.candidate_roc_auc_score
    assert auc(WORDS, scores) == auc(Y, scores) > 0.9


def test_comparisons_are_those_of_the_numbers():
    bags = bm.Bags(BAGS, tasks=np.arange(60) // 30)
    words, numbers = (
        bm.MultiTaskMIRVM(inference="laplace", positive=name, random_state=0)
        for name in ("cancer", 1)
    )
    compare, elpd = bm.diagnostics.compare_transfer, bm.diagnostics.kfold_elpd
    assert compare(words, bags, WORDS, cv=2).equals(compare(numbers, bags, Y, cv=2))
    assert elpd(words, BAGS, WORDS, cv=2).elpd == elpd(numbers, BAGS, Y, cv=2).elpd


def test_the_command_names_the_class_of_a_model_fitted_in_python(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    bm.save(bm.MIRVM(inference="laplace").fit(frames(BAGS), WORDS), "m.nc")
    long_table(BAGS, WORDS).to_csv("x.csv", index=False)
    assert main(["predict", "m.nc", "x.csv", "-o", "p.csv"]) == 0
    assert "positive: cancer" in capsys.readouterr().out
    predicted = np.loadtxt("p.csv", str, delimiter=",", skiprows=1, usecols=1)
    assert np.mean(predicted == WORDS) > 0.85
