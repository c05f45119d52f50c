"""Simulated bags on which a search or a prior is easily misled: rare witnesses, and noise."""

import numpy as np
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import bayesmil as bm
from tests.quick import SHORT

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
QUIET = {"progress": False, "random_state": 0}


def planted(seed, n_bags, size, n_features, count, shift=3.0, extra=0):
    """Every other bag has `count` instances shifted in four features, and `extra` more in all."""
    rng, y = np.random.default_rng(seed), np.arange(n_bags) % 2
    sizes = rng.integers(size // 2, size + 1, n_bags) + extra * y
    bags = [rng.standard_normal((k, n_features), dtype=np.float32) for k in sizes]
    for bag in bags[1::2]:
        bag[:count, :4] += shift
    return bags, y


def auc(model, bags, y):
    return roc_auc_score(y, model.predict_proba(bags)[:, 1])


@pytest.mark.parametrize(
    ("settings", "shape"),
    [
        ({}, (60, 4000, 32, 4)),
        ({}, (40, 800, 64, 2)),
        ({"prior": "ridge"}, (60, 2000, 32, 3)),
        ({"prior": "ard"}, (60, 2000, 32, 3)),
        ({"precision": 1.0}, (60, 2000, 32, 3)),
        ({"kernel": "rbf", "n_landmarks": 100}, (60, 600, 12, 3)),
    ],
    ids=str,
)
def test_the_search_finds_rare_witnesses(settings, shape):
    model = bm.MIRVM(inference="laplace", draws=100, **settings, **QUIET).fit(*planted(0, *shape))
    assert auc(model, *planted(1, *shape)) > 0.95


def test_no_chain_starts_where_it_would_stall_the_others():
    """One of these draws from Laplace's Gaussian makes every negative bag positive."""
    bags = np.random.default_rng(1).standard_normal((40, 1000, 32), dtype=np.float32)
    bags[1::2, :5, :5] += 3
    stats = bm.MIRVM(**SHORT, **QUIET).fit(bags, np.arange(40) % 2).idata_["sample_stats"]
    assert np.ptp(stats["lp"].mean("draw").to_numpy()) < 20
    assert stats["step_size"].mean() > 0.05


def test_tasks_and_transfer_find_rare_witnesses():
    shape = 40, 2000, 24, 3
    source = bm.MultiTaskMIRVM(inference="laplace", draws=100, **QUIET)
    source.fit(*bm.Bags.from_tasks({name: planted(k, *shape) for k, name in enumerate("ab")}))
    assert auc(source, *bm.Bags.from_tasks({"b": planted(2, *shape)})) > 0.95
    assert auc(source.transfer(*planted(3, *shape)), *planted(4, *shape)) > 0.95


@pytest.mark.parametrize("inference", ["auto", "laplace"])
@pytest.mark.parametrize("n_bags", [80, 300])
def test_random_labels_select_nothing(inference, n_bags):
    model = bm.MIRVM(inference=inference, **QUIET).fit(*planted(0, n_bags, 10, 40, 0))
    assert not model.support_.any()
    assert "skill" in [check.name for check in model.diagnose().checks]
    if inference == "auto":
        bags, y = planted(1, 400, 10, 40, 0)
        assert log_loss(y, model.predict_proba(bags)) < (0.72 if n_bags >= 300 else 0.78)


@pytest.mark.parametrize("inference", ["auto", "ensemble"])
def test_sccmil_finds_a_few_regions_in_each_bag(inference):
    shape = 100, 80, 12, 2, 2.5
    model = bm.SCCMIL(inference=inference, n_subcategories=8, **QUIET).fit(*planted(0, *shape))
    bags, y = planted(1, *shape)
    assert auc(model, bags, y) > 0.95
    assert np.concatenate(model.predict_instance_proba(bags)).mean() < 0.05
    assert model.idata_["posterior"]["r"].median() > 5


def test_sccmil_pools_by_the_mean_where_the_label_follows_the_share():
    rng = np.random.default_rng(0)
    share = rng.uniform(0, 1, 300)
    X = rng.normal(size=(300, 12, 2))
    X[..., 0] += 6 * (rng.random((300, 12)) < share[:, None])
    model = bm.SCCMIL(n_subcategories=4, r=50, **QUIET).fit(X, rng.random(300) < share)
    assert model.idata_["posterior"]["r"].median() < 2


def test_sccmil_is_not_misled_by_larger_positive_bags():
    model = bm.SCCMIL(n_subcategories=8, **QUIET).fit(*planted(0, 100, 20, 12, 2, 2.5, extra=25))
    assert auc(model, *planted(1, 100, 20, 12, 2, 2.5)) > 0.95


@pytest.mark.parametrize("model", [bm.MIRVM(), bm.SCCMIL(n_subcategories=8)], ids=str)
def test_random_labels_on_subsets_give_the_base_rate(model, monkeypatch):
    for limit in ("network.search._AFFORDABLE", "fit._AFFORDABLE"):
        monkeypatch.setattr(f"bayesmil.inference.{limit}", 1)
    monkeypatch.setattr("bayesmil.inference.auto._BUDGETS", (1,))
    model.set_params(draws=100, **QUIET | {"random_state": 1}).fit(*planted(0, 60, 1500, 48, 0))
    assert 0.38 < model.predict_proba(planted(1, 20, 1500, 48, 0)[0])[:, 1].mean() < 0.62


def test_sccmil_reads_a_subset_of_large_bags_and_says_so(monkeypatch):
    monkeypatch.setattr("bayesmil.inference.network.search._AFFORDABLE", 1_000_000)
    shape = 40, 1000, 12, 3
    model = bm.SCCMIL(n_subcategories=8, draws=100, **QUIET).fit(*planted(0, *shape))
    assert auc(model, *planted(1, *shape)) > 0.95
    assert model.idata_.attrs["subset_share"] < 0.1
    assert {c.name: c.status for c in model.diagnose().checks}["subset"] == "note"


def test_a_feature_that_separates_the_classes_is_selected():
    """Nothing but the prior bounds its weight, so that is skewed, and its sd is large."""
    X, y = np.random.default_rng(2).normal(size=(60, 6, 4)), np.arange(60) % 2
    X[y == 1, 0, 0] += 30
    table = bm.MIRVM(random_state=0, progress=False).fit(X, y).feature_relevance()
    assert table["selected"].tolist() == [True, False, False, False]
    assert table["sign_probability"][0] == 1
