import numpy as np
import pytest
from scipy.stats import kstest

import bayesmil as bm
from bayesmil.data.novelty import Novelty
from bayesmil.data.shards import Shards
from bayesmil.data.tasks import Tasks
from tests import fixtures
from tests.contract.helpers import easy_bags

pytestmark = pytest.mark.filterwarnings("ignore:Some bags are unlike")


def slides(seed, n_bags):
    bags, y = easy_bags(seed, n_bags=n_bags, n_features=20)
    return [np.tile(bag, (2, 1)) + 3 for bag in bags], y


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("triage") / "model.nc"
    bm.save(bm.MIRVM(inference="laplace", draws=200, random_state=0).fit(*slides(0, 400)), path)
    return bm.load(path)


def test_ordinary_bags_have_uniform_p_values(model):
    table = model.triage(slides(1, 1000)[0])
    assert kstest(table["novelty"], "uniform").statistic < 0.08
    assert 0.02 < table["unusual"].mean() <= 0.07


@pytest.mark.parametrize(("factor", "shift"), [(0, 0), (0, 3), (1, 2), (3, 0), (1 / 3, 0)])
def test_blank_shifted_and_rescaled_bags_are_unusual(model, factor, shift):
    table = model.triage([factor * bag + shift for bag in slides(1, 100)[0]])
    assert table["unusual"].mean() > 0.95


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda bag: np.tile(bag, (100, 1)), "far more instances"),
        (lambda bag: bag * np.r_[1, 0.01, [1] * 18], "the feature 1 far outside"),
        (lambda bag: bag * np.r_[[1] * 19, 2.54], "the feature 19 far outside"),
        (lambda bag: bag + np.r_[273, [0] * 19], "the feature 0 far outside"),
        (lambda bag: bag * np.r_[1, 1, 0, [1] * 17], "the feature 2 far outside"),
    ],
)
def test_bags_beyond_the_training_range_are_marked_with_the_reason(model, change, reason):
    bags = [change(bag) for bag in slides(1, 40)[0]]
    table = model.triage(bags)
    assert table["unusual"].all()
    assert table["reason"].str.contains(reason).all()
    with pytest.warns(UserWarning, match=reason):
        model.predict_proba(bags)


def test_one_bag_in_other_units_is_marked_alone(model):
    bags = slides(1, 40)[0]
    bags[7] = bags[7] * np.r_[1, 100, [1] * 18]
    assert model.triage(bags).query("reason.str.contains('units')")["bag"].tolist() == [7]


def test_ordinary_bags_are_spared_among_many_in_other_units(model):
    bags = [bag * np.r_[0.01 if k < 25 else 1, [1] * 19] for k, bag in enumerate(slides(1, 40)[0])]
    marked = model.triage(bags)["reason"].str.contains("units")
    assert marked[:25].all()
    assert marked[25:].sum() <= 2


def test_one_large_training_bag_does_not_vouch_for_larger_ones():
    rng = np.random.default_rng(0)
    *bags, larger = [rng.normal(size=(size, 3)) for size in [10] * 39 + [60, 100]]
    model = bm.MIRVM(inference="laplace", draws=30).fit(bags, np.arange(40) % 2)
    reasons = model.triage([bags[-1], larger])["reason"]
    assert reasons.str.contains("more instances").tolist() == [False, True]


def test_a_covariate_in_other_units_is_marked():
    (bags, y), years = slides(0, 40), np.linspace(40, 80, 40)
    model = bm.MIRVM(inference="laplace", draws=30).fit(bm.Bags(bags, covariates={"age": years}), y)
    reasons = model.triage(bm.Bags(bags, covariates={"age": years / 10}))["reason"]
    assert reasons.str.contains("the covariate 'age'").all()


def test_real_bags_of_the_same_source_are_within_the_range(shared):
    data = np.load(shared / "benchmarks/tiger.npz")
    bags = bm.Bags(np.split(data["X"], np.cumsum(data["sizes"])[:-1]))
    model = bm.MIRVM(inference="laplace", draws=30, random_state=0).fit(bags[::2], data["y"][::2])
    assert model.triage(bags[1::2])["reason"].str.contains("far").mean() <= 0.02


def test_few_training_bags_do_not_make_ordinary_ones_unusual():
    rng, shares = np.random.default_rng(0), []
    for _ in range(60):
        bags = bm.Bags(
            rng.normal(size=(k, 10)) + rng.normal(size=10) / 2 for k in rng.integers(2, 30, 60)
        )
        inputs = Shards.of(bags[:20], Tasks()).scaling, Tasks()
        shares.append(Novelty.learn(bags[:20], *inputs).p_values(bags[20:], *inputs) <= 0.05)
    assert np.mean(shares) < 0.06


def test_a_file_of_format_1_says_what_it_lacks():
    old, (bags, _) = bm.load(fixtures.FOLDER / "v1/mirvm-laplace.nc"), fixtures.inputs("")
    with pytest.warns(UserWarning, match="fit it again"):
        table = old.triage(bags)
    assert table["novelty"].isna().all()
