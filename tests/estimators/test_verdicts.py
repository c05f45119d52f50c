"""What a fit and a prediction say unasked, and when they are silent."""

import warnings

import numpy as np
import pytest
from sklearn.metrics import log_loss

import bayesmil as bm
from bayesmil.cli import main
from bayesmil.datasets import make_bags
from tests.contract.helpers import easy_bags, long_table

QUIET = {"progress": False, "random_state": 0}


def said(function, *arguments):
    with warnings.catch_warnings(record=True, action="always") as caught:
        function(*arguments)
    return [str(warning.message) for warning in caught]


def check(model, name):
    return next(check for check in model.diagnose().checks if check.name == name)


@pytest.mark.parametrize(
    ("model", "n_bags", "words"),
    [
        (bm.MIRVM(**QUIET), 100, None),
        (bm.SCCMIL(**QUIET), 60, None),
        (bm.MIRVM(inference="laplace"), 1000, None),
        (bm.MIRVM(inference="laplace"), 60, "should not be trusted"),
        (bm.MIRVM(prior="ard"), 1000, "ignore the selection"),
    ],
    ids=str,
)
def test_fit_warns_in_one_line_or_is_silent(model, n_bags, words):
    data = make_bags(n_bags, random_state=0)
    messages = said(model.fit, data.bags, data.y)
    assert [words in text and "\n" not in text for text in messages] == [True] * bool(words)
    assert model.diagnose().ok == (words is None)


@pytest.mark.parametrize("inference", ["auto", "laplace"])
def test_a_handful_of_draws_warns_and_selects_no_false_feature(inference):
    data = make_bags(60, 400, size_range=(1, 3), random_state=0)
    model = bm.MIRVM(inference=inference, draws=2, **QUIET)
    (message,) = said(model.fit, data.bags, data.y)
    assert "Raise draws" in message
    assert not model.support_[data.coef == 0].any()


def test_a_run_that_has_not_mixed_warns():
    model = bm.MIRVM(draws=100, tune=60, sample_kwargs={"max_length": 1}, **QUIET)
    (message,) = said(model.fit, *easy_bags(shift=8))
    assert "have not mixed" in message
    assert "least bulk ESS" in check(model, "convergence").message


def test_a_small_task_is_judged_by_itself():
    sets = {
        name: make_bags(n, 10, coef=np.r_[2, -2, 2, np.zeros(7)], random_state=k)
        for k, (name, n) in enumerate({"a": 500, "b": 500, "small": 20}.items())
    }
    X, y = bm.Bags.from_tasks({name: (data.bags, data.y) for name, data in sets.items()})
    found = check(bm.MultiTaskMIRVM(inference="laplace").fit(X, y), "approximation")
    assert found.status == "warning"
    assert "Task 'small'" in found.message
    assert "Task 'a'" not in found.message


@pytest.mark.parametrize(("error", "status"), [(0.01, "ok"), (0.03, "note"), (0.2, "warning")])
def test_a_slight_error_is_told_from_a_gross_one(error, status):
    data = make_bags(600, 5, 2, random_state=0)
    model = bm.MIRVM(inference="laplace").fit(data.bags, data.y)
    model.idata_["fit_stats/linearisation_error"].values[:] = error
    assert check(model, "approximation").status == status


def test_automil_answers_for_its_members(monkeypatch):
    monkeypatch.setattr("bayesmil.inference.auto._is_worth_checking", lambda *_: True)
    monkeypatch.setattr("bayesmil.inference.laplace.gaussian_holds", lambda *_, **__: True)
    monkeypatch.setattr("bayesmil.inference.fit._AFFORDABLE", 0)
    model, data = bm.AutoMIL(draws=50, **QUIET), make_bags(40, 20, random_state=0)
    (message,) = said(model.fit, data.bags, data.y)
    assert message.startswith("Member 'linear'")
    assert "Member 'linear'" in check(model, "approximation").message


@pytest.mark.parametrize(("shift", "no_skill"), [(0, True), (4, False)])
def test_the_command_says_when_the_base_rate_is_as_good(tmp_path, capsys, shift, no_skill):
    table = long_table(*easy_bags(n_bags=80, shift=shift)).rename(columns={"slide": "bag"})
    table.to_csv(tmp_path / "bags.csv", index=False)
    assert main(["fit", str(tmp_path / "bags.csv"), "-o", str(tmp_path / "m.nc")]) == 0
    out, err = capsys.readouterr()
    assert ("base rate" in out + err) == no_skill
    assert "trusted" not in err


@pytest.mark.parametrize(
    "model",
    [
        bm.MIRVM(inference="laplace", **QUIET),
        bm.MIRVM(inference="laplace", kernel="rbf", n_landmarks=40, **QUIET),
        bm.SCCMIL(inference="ensemble", n_subcategories=3, n_init=4, **QUIET),
    ],
    ids=["linear", "kernel", "sccmil"],
)
class TestUnusualColumns:
    def test_other_units_warn(self, model):
        (bags, y), (new, _) = easy_bags(n_bags=100), easy_bags(1)
        model.fit(bags, y)
        assert said(model.predict_proba, new) == []
        for change in (lambda x: 1000 * x, lambda x: x + np.array([0, 273, 0, 0])):
            (message,) = said(model.predict_proba, [change(bag) for bag in new])
            assert "units" in message

    @pytest.mark.parametrize("value", [0.3, 12345.678])
    def test_a_column_that_differs_by_rounding_is_constant(self, model, value):
        (bags, y), (new, truth) = easy_bags(n_bags=100), easy_bags(1)
        rng, both = np.random.default_rng(0), [value, float(np.float32(value))]
        model.fit([np.c_[bag, rng.choice(both, len(bag))] for bag in bags], y)
        same, moved = (
            model.predict_proba([np.c_[bag, np.full(len(bag), v)] for bag in new])
            for v in (value, 1.001 * value)
        )
        np.testing.assert_allclose(same, moved, atol=1e-6)
        assert log_loss(truth, moved) < 0.55
