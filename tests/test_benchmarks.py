import uuid

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from benchmarks import data
from benchmarks.__main__ import discover
from benchmarks.harness import Context, cross_validate
from benchmarks.harness.context import cache_for
from benchmarks.harness.tables import write_tables


def never_the_same(number):
    return number, uuid.uuid4()


def test_work_is_reused_unless_the_run_is_fresh_or_quick(tmp_path):
    def run(**options):
        return Context(cache=tmp_path, **options).map(never_the_same, [(1,), (2,)], label="test")

    first = run()
    assert [number for number, _ in first] == [1, 2]
    assert run(quick=True) != first
    assert run(quick=True, fresh=True)[0][0] == 1
    assert run() == first
    fresh = run(fresh=True)
    assert fresh != first
    assert run() == fresh


def test_a_change_to_the_code_changes_the_cache(tmp_path):
    (module := tmp_path / "bayesmil" / "data" / "a.py").parent.mkdir(parents=True)
    module.write_text("LIMIT = 1")
    before = cache_for(tmp_path)
    assert cache_for(tmp_path) == before
    module.write_text("LIMIT = 2")
    assert cache_for(tmp_path) != before


def test_tables_replace_only_what_is_between_their_markers(tmp_path):
    page = (
        "a\n<!-- benchmark: x -->{}<!-- /benchmark -->\n<!-- benchmark: y -->b<!-- /benchmark -->"
    )
    (tmp_path / "README.md").write_text(page.format("old"))
    assert write_tables({"x": r"| \1 |", "z": "unplaced"}, tmp_path) == {"x"}
    assert (tmp_path / "README.md").read_text() == page.format("\n\n| \\1 |\n\n")


def test_only_benchmarks_are_discovered():
    assert "mirvm" in discover()
    assert "data" not in discover()


@pytest.mark.usefixtures("shared")
def test_pooled_predictions_match_scikit_learn():
    pool = FunctionTransformer(lambda bags: np.array([bag.mean(axis=0) for bag in bags]))
    model = make_pipeline(pool, StandardScaler(), LogisticRegression())
    musk, folds = data.load("musk1"), StratifiedKFold(10, shuffle=True, random_state=3)
    expected = cross_val_predict(model, list(musk.bags), musk.y, cv=folds, method="predict_proba")
    result = cross_validate(model, "musk1", fold_seed=3, extras=len)
    np.testing.assert_allclose(result.proba, expected[:, 1], rtol=1e-5)
    assert np.array_equal(result.y, musk.y)
    assert result.extras == [3] * 10


@pytest.mark.usefixtures("shared")
@pytest.mark.parametrize(
    ("name", "n_bags", "n_folds"), [("ucsb", 58, 4), ("dr", 425, 1), ("birds", 548, 10)]
)
def test_folds_partition_the_bags(name, n_bags, n_folds):
    folds = data.load(name).folds()
    assert len(folds) == n_folds
    for train, test in folds:
        assert sorted([*train, *test]) == list(range(n_bags))
