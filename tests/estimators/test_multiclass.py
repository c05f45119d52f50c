import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import softmax

import bayesmil as bm
from bayesmil.inference.posteriors.classes import learn_link
from tests.outcomes import estimator, simulate

BAGS, Y = simulate("classes")
NEW, NEW_Y = simulate("classes", seed=1)
INNER = [
    bm.MIRVM(inference="laplace", draws=50),
    bm.SparseMIRVM(inference="laplace", n_features=2, draws=20),
    bm.SCCMIL(inference="ensemble", n_subcategories=2, n_init=1, draws=50),
    bm.AutoMIL(draws=200),
]


@pytest.mark.parametrize("inner", INNER, ids=lambda inner: type(inner).__name__)
@pytest.mark.usefixtures("brief")
def test_around_any_classifier_each_draw_sums_to_one_and_it_saves(inner, tmp_path):
    model = bm.MultiClassMIL(inner, "none", random_state=0).fit(BAGS, Y)
    assert model.score(NEW, NEW_Y) > 0.75
    for level in ("bag", "instance"):
        np.testing.assert_allclose(model.predict_posterior(NEW, level).sum("class"), 1, atol=1e-5)
    bm.save(model, tmp_path / "model.nc")
    assert bm.load(tmp_path / "model.nc").predict_interval(NEW).equals(model.predict_interval(NEW))


def test_instances_and_features_come_by_class():
    model = estimator("classes").fit(BAGS, Y)
    instances = np.concatenate(list(NEW))
    called = model.classes_[np.concatenate(model.predict_instance_proba(NEW)).argmax(axis=1)]
    assert set(called[(instances[:, 0] > 2) & (instances[:, 1] < 1)]) == {"wren"}
    assert set(called[instances[:, :2].max(axis=1) < 0.5]) == {"none"}
    table = model.feature_relevance()
    assert table["z"].groupby("class").idxmax().tolist() == [("owl", "v"), ("wren", "u")]
    assert table.loc["owl", "precision"].equals(table.loc["wren", "precision"])


def test_labels_in_bags_of_one_agree_with_logistic_regressions():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 2))
    y = (rng.logistic(size=(1000, 2)) < X @ [[1, 0], [-1, 2]]).astype(int)
    expected = [sm.Logit(own, sm.add_constant(X)).fit(disp=0).predict() for own in y.T]
    model = estimator("labels", precision=1e-4, draws=2000).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X).T, expected, atol=0.01)


def test_classes_in_bags_of_one_agree_with_a_multinomial_regression():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 2))
    y = rng.multinomial(1, softmax(X @ [[0, 1.5, 0], [0, 0, 1.5]] - [0, 1, 1], axis=1)).argmax(1)
    expected = sm.MNLogit(y, sm.add_constant(X)).fit(disp=0).predict()
    model = estimator("classes", precision=1e-4).set_params(background=0).fit(X, y)
    assert abs(model.predict_proba(X) - expected).mean() < 0.01


@pytest.mark.parametrize(("inner", "name"), [(INNER[0], "bag_logit"), (INNER[2], "owl::bag_logit")])
def test_the_graph_has_every_class(inner, name):
    graph = bm.MultiClassMIL(inner, "none").build_model(BAGS, Y)
    assert name in graph.named_vars
    labels = [data.get_value() for data in graph.data_vars if data.name.endswith("label")]
    assert np.sum(labels) == (Y != "none").sum()


def test_a_likely_background_is_pointed_out_and_an_unknown_one_refused():
    with pytest.warns(UserWarning, match="pass background='none'"):
        bm.MultiClassMIL(INNER[0]).fit(BAGS, Y)
    with pytest.raises(ValueError, match="background must be one of"):
        bm.MultiClassMIL(background="normal").fit(BAGS, Y)


def test_columns_of_labels_point_a_multi_task_model_here():
    with pytest.raises(ValueError, match=r"MultiClassMIL.*Bags\.from_tasks"):
        bm.MultiTaskMIRVM().fit(*simulate("labels"))


def test_the_link_does_not_read_the_label_out_of_a_member_that_knows_nothing():
    """Leaving a bag out lowers its own class's base rate."""
    y = np.arange(90) % 3
    left_out = np.random.default_rng(0).normal(0, 0.05, (3, 90)) - 0.3 * np.eye(3)[y].T
    mixing = learn_link(left_out, y, np.ones(90), None).mixing
    assert (mixing - mixing.diagonal()).max() < 0.05
