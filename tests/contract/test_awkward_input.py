"""Valid input that is easy to get wrong. It must fit with no numerical or convergence warning."""

import numpy as np
import pytest
from sklearn.base import clone, is_classifier

import bayesmil as bm
from tests.contract.conftest import only
from tests.contract.helpers import (
    COLUMNS,
    WORDS,
    assert_learned,
    assert_same_predictions,
    easy_bags,
    frames,
    long_table,
    valid_proba,
)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error:.*The fit did not converge")

BAGS, Y = easy_bags()
NEW_BAGS, NEW_Y = easy_bags(1, n_bags=60)


@only("MIRVM-ard", "MultiTaskMIRVM", "SCCMIL-map")
@pytest.mark.parametrize("classes", [(0, 1), (-1, 1), (False, True), ("benign", "tumour")], ids=str)
def test_any_two_labels_give_the_same_model_and_come_back(make, fitted, classes):
    model = make().fit(BAGS, [classes[label] for label in Y])
    assert tuple(model.classes_) == classes
    assert_same_predictions(model, fitted, NEW_BAGS)
    predicted = model.predict(NEW_BAGS)
    assert predicted.dtype.kind == np.array(classes).dtype.kind
    assert list(predicted) == [classes[k] for k in model.predict_proba(NEW_BAGS).argmax(axis=1)]
    assert set(predicted) == set(classes)


def assert_mirrors(model, fitted, names, bags):
    assert (tuple(model.classes_), model.positive_) == (names[::-1], names[1])
    np.testing.assert_array_equal(
        model.predict_proba(bags)[:, ::-1], fitted.predict_proba(NEW_BAGS)
    )
    np.testing.assert_array_equal(model.predict(bags), np.array(names)[fitted.predict(NEW_BAGS)])
    assert model.predict_interval(bags, "instance").equals(
        fitted.predict_interval(NEW_BAGS, "instance")
    )


def test_a_positive_class_that_sorts_first_gives_the_same_model(fitted, in_words):
    assert_mirrors(in_words, fitted, WORDS, bm.Bags(NEW_BAGS, feature_names=COLUMNS))


@only("MIRVM-ard", "MultiTaskMIRVM", "SCCMIL-map")
@pytest.mark.parametrize(("names", "positive"), [(("normal", "cancer"), None), ((1, 0), 0)])
def test_so_does_a_known_word_or_a_number(make, fitted, names, positive):
    assert_mirrors(make(positive=positive).fit(BAGS, np.array(names)[Y]), fitted, names, NEW_BAGS)


@pytest.mark.parametrize("signal_unit", [1e6, 1e-6])
def test_units_do_not_matter(make, fitted, signal_unit):
    def convert(bags):
        return [(bag + 5) * [signal_unit, 1e6, 1e-6, 1] for bag in bags]

    model = make().fit(convert(BAGS), Y)
    expected = valid_proba(fitted, NEW_BAGS)
    np.testing.assert_allclose(valid_proba(model, convert(NEW_BAGS)), expected, atol=1e-3)


@pytest.mark.parametrize(
    "columns",
    [
        pytest.param(lambda bag: [1 + 1e-13 * bag[:, 1], bag[:, 1] > 2.2], id="nearly constant"),
        pytest.param(lambda bag: [bag[:, 0], bag[:, 1]], id="duplicated signal and noise"),
    ],
)
def test_redundant_columns_do_no_harm(make, columns):
    def widen(bags):
        return [np.column_stack([bag, *columns(bag)]) for bag in bags]

    assert_learned(make().fit(widen(BAGS), Y), widen(NEW_BAGS), NEW_Y)


def test_columns_that_were_constant_in_training_do_no_harm_and_are_ignored(make):
    def widen(bags, values):
        return [np.column_stack([bag, np.tile(values, (len(bag), 1))]) for bag in bags]

    model = make().fit(widen(BAGS, [0, 0.1]), Y)
    assert_learned(model, widen(NEW_BAGS, [0, 0.1]), NEW_Y)
    expected = valid_proba(model, widen(NEW_BAGS, [0, 0.1]))
    np.testing.assert_allclose(valid_proba(model, widen(NEW_BAGS, [50, 50])), expected, atol=1e-6)


def test_duplicate_instances(make, least_score):
    def repeat(bags):
        return [np.repeat(bag, 3, axis=0) for bag in bags]

    model = make().fit(repeat(BAGS), Y)
    assert_learned(model, repeat(NEW_BAGS), NEW_Y, least_score)
    copies = np.concatenate(model.predict_instance_proba(repeat(NEW_BAGS))).reshape(-1, 3)
    assert np.ptp(copies, axis=1).max() < 1e-9


def test_more_features_than_instances(make, least_score):
    def wide(seed):
        bags, y = easy_bags(seed, n_bags=20, n_features=100, shift=5)
        return [bag + bag[:, :1] * (np.arange(100) < 30) for bag in bags], y

    bags, y = wide(0)
    assert sum(map(len, bags)) < 100
    assert_learned(make().fit(bags, y), *wide(1), least_score)


def test_perfectly_separable_bags(make):
    model = make().fit(*easy_bags(shift=30))
    bags, y = easy_bags(1, shift=30)
    assert_learned(model, bags, y, least_auc=1)
    assert np.array_equal(model.predict(bags), y)


@pytest.mark.parametrize("seed", range(3))
def test_labels_that_are_pure_noise_give_no_confidence(make, seed):
    """Chains start at modes, which have learned some noise. Users' warm-up must leave them."""
    model = make()
    if "tune" in make.keywords:
        model.set_params(tune=make.func().tune)
    model.fit(*easy_bags(seed, n_bags=80, shift=0))
    assert np.mean(np.abs(valid_proba(model, easy_bags(9, shift=0)[0]) - 0.5)) < 0.2


def test_no_feature_can_help(make):
    # Every bag appears once with each label, so a model that prunes must prune everything.
    bags = [bag[:1] for bag in BAGS] * 2
    model = make().fit(bags, np.repeat([0, 1], len(BAGS)))
    np.testing.assert_allclose(valid_proba(model, bags), 0.5, atol=0.1)


@pytest.mark.parametrize("label", [0, 1])
def test_one_huge_bag_beside_bags_of_one(make, label, least_score):
    huge = np.random.default_rng(0).normal(size=(10_000, 4))
    huge[0, 0] += 6 * label
    bags, y = easy_bags(shift=6)
    bags = [bag[:1] for bag in bags]
    model = make().fit([*bags, huge], [*y, label])
    assert_learned(model, [*bags, huge], [*y, label], least_score)


def test_other_dtypes_give_the_same_model(make):
    whole = [np.round(20 * bag + 100) for bag in BAGS]
    expected = valid_proba(make().fit(whole, Y), whole)
    # Integers are converted on the way in, whatever the estimator. Single precision is kept.
    for dtype in [np.float32, *[np.int64, np.uint8] * (make.func is bm.MIRVM)]:
        cast = [bag.astype(dtype) for bag in whole]
        np.testing.assert_allclose(valid_proba(make().fit(cast, Y), cast), expected, atol=1e-3)


@only("MIRVM", "SCCMIL-map")
def test_rows_of_a_bag_scattered_through_a_table(make, fitted):
    table = long_table(BAGS, Y)
    # Every bag's first row, then every second row, and so on.
    scattered = table.iloc[np.argsort(table.groupby("slide").cumcount(), kind="stable")]
    model = make().fit(*bm.Bags.from_frame(scattered, bag="slide", label="label"))
    expected = valid_proba(fitted, NEW_BAGS)
    np.testing.assert_allclose(valid_proba(model, frames(NEW_BAGS)), expected, atol=1e-6)


def test_columns_in_another_order_at_prediction(in_words):
    model = in_words
    assert list(model.feature_names_in_) == COLUMNS
    reordered = [frame[COLUMNS[1:] + COLUMNS[:1]] for frame in frames(NEW_BAGS)]
    expected = valid_proba(model, frames(NEW_BAGS))
    np.testing.assert_allclose(valid_proba(model, reordered), expected, atol=1e-12)


def test_every_form_of_bags_gives_the_same_predictions(fitted):
    cube = np.random.default_rng(0).normal(size=(6, 3, 4))
    expected = fitted.predict_proba(list(cube))
    for form in [cube, cube.tolist(), bm.Bags(cube)]:
        np.testing.assert_allclose(fitted.predict_proba(form), expected)
    np.testing.assert_allclose(fitted.predict_proba(cube[:, 0]), fitted.predict_proba(cube[:, :1]))


def test_a_bag_scores_the_same_alone_as_in_any_batch(fitted):
    bags = [*NEW_BAGS[:6], np.full((300, 4), 100.0)]
    together = fitted.predict_proba(bags)
    instances = fitted.predict_instance_proba(bags)
    np.testing.assert_allclose(fitted.predict_proba(bags[::-1])[::-1], together, atol=1e-12)
    for index, bag in enumerate(bags):
        np.testing.assert_allclose(fitted.predict_proba([bag])[0], together[index], atol=1e-12)
        (alone,) = fitted.predict_instance_proba([bag])
        np.testing.assert_allclose(alone, instances[index], atol=1e-12)


def test_a_clones_second_fit_keeps_nothing_of_the_first_and_leaves_its_input(fitted):
    other = [frame.iloc[:, :2] * -100 for frame in frames(NEW_BAGS)]
    model = clone(fitted)
    assert is_classifier(model)
    assert not hasattr(model, "classes_")
    model.fit(other, np.array(["no", "yes"])[NEW_Y]).predict_proba(other)
    bags, y = easy_bags()
    valid_proba(model.fit(bags, y), bags)
    assert np.array_equal(np.vstack(bags), np.vstack(easy_bags()[0]))
    assert np.array_equal(y, easy_bags()[1])
    assert_same_predictions(model, fitted, NEW_BAGS)
    assert list(model.classes_) == [0, 1]
    assert model.n_features_in_ == 4
    assert not hasattr(model, "feature_names_in_")
    assert model.idata_["posterior"].equals(fitted.idata_["posterior"])
