import numpy as np
import pytest
from scipy.stats import beta

from bayesmil.metrics.clinical import rates, threshold_for
from bayesmil.metrics.scores import bag_scores

Y = np.repeat([1, 1, 0, 0], [18, 2, 6, 24])
CALLED = np.repeat([True, False, True, False], [18, 2, 6, 24])


def test_rates_have_jeffreys_intervals():
    table = rates(Y, CALLED, None, 0.95)
    np.testing.assert_allclose(table["value"], [18 / 20, 24 / 30, 18 / 24, 24 / 26])
    np.testing.assert_allclose(table.iloc[0, 1:], beta.interval(0.95, 18.5, 2.5))


def test_copies_within_a_group_do_not_narrow_an_interval():
    copies = (np.repeat(values, 3) for values in (Y, CALLED, np.arange(len(Y))))
    np.testing.assert_allclose(rates(*copies, 0.9), rates(Y, CALLED, None, 0.9))


@pytest.mark.parametrize(("count", "wanted"), [(19, 0.95), (39, 0.95), (49, 0.8)])
def test_a_threshold_gives_its_sensitivity_on_average(count, wanted):
    samples = np.random.default_rng(0).random((3000, count))
    reached = [1 - threshold_for(sample, wanted) for sample in samples]
    assert np.mean(reached) == pytest.approx(wanted, abs=0.004)


def test_a_perfect_auc_has_a_lower_bound_that_rises_with_the_bags():
    few, many = (bag_scores(y, 0.2 + 0.6 * y, None).loc["AUC"] for y in (Y[::5], Y))
    assert 0.5 < few["lower"] < many["lower"] < many["upper"] == many["value"] == 1
