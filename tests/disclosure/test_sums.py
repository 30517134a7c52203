"""The rules for sums, one at a time."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oncofusion.disclosure.members import as_their_mean, gathered_by_origin, origins_of_groups
from oncofusion.disclosure.neighbours import as_group_means
from oncofusion.disclosure.sums import (
    moments_by_class,
    products_of_pairs,
    with_few_rounded,
    without_lone_values,
)
from oncofusion.study.plan import Plan

K = 5
CANCER = np.arange(100) % 2


def secret():
    return np.random.default_rng(0)


def column(rows, values=None):
    table = np.full((100, 1), 0.25)
    table[rows, 0] = np.arange(len(rows)) + 3.0 if values is None else values
    return table


@pytest.mark.parametrize("carriers", [1, 4])
def test_a_markers_few_carriers_take_its_commonest_value(carriers):
    assert (without_lone_values(column(range(carriers)), CANCER, K, secret()) == 0.25).all()


def test_repeat_samples_do_not_make_a_group():
    shares = np.where(np.arange(100) < 6, 1 / 6, 1)
    assert (without_lone_values(column(range(6)), 0 * CANCER, K, secret(), shares) == 0.25).all()


def test_a_few_known_values_become_unknown():
    values = np.where(column(range(3)) > 1, column(range(3)), np.nan)
    assert np.isnan(without_lone_values(values, CANCER, K, secret())).all()


def test_the_value_of_a_class_s_lone_carrier_changes_no_sum():
    def sums(value):
        values = column([1, 3, 5, 7, 9, 0], [3, 4, 5, 6, 7, value])
        return moments_by_class(values, CANCER, 2, K, secret())

    np.testing.assert_array_equal(sums(2), sums(900))
    assert sums(2)[1, 0] > 50 * 0.25 + 1  # yet it still counts as a carrier


def test_weighted_moments_are_near_the_exact_ones_and_never_equal():
    values = np.random.default_rng(1).normal(3, 1, (2000, 4))
    counts, totals, squares = moments_by_class(values, np.zeros(2000, int), 1, K, secret())[:, 0]
    assert (counts == 2000).all()
    for found, exact in ((totals, values.sum(axis=0)), (squares, np.square(values).sum(axis=0))):
        assert np.abs(found / exact - 1).max() < 0.02 and not np.isin(found, exact).any()


def test_one_patient_who_carries_two_markers_adds_nothing_to_their_product():
    values = np.zeros((100, 3))
    values[:10, 0] = values[9:20, 1] = values[:10, 2] = 2
    products = products_of_pairs(values, K, secret())
    assert products[0, 1] == 0 and products[0, 2] == pytest.approx(40, rel=0.3)


@given(st.lists(st.integers(5, 40), min_size=1, max_size=6), st.integers(0, 9))
def test_each_inner_fold_has_a_group_of_an_origin_or_nobody(sizes, place):
    origin = np.repeat(np.arange(-1, len(sizes)), [60, *sizes])
    dealt = gathered_by_origin(np.arange(len(origin)) % 5, origin, Plan(), place)
    cells = np.unique([origin, dealt], axis=1, return_counts=True)[1]
    assert cells.min() >= K
    np.testing.assert_array_equal(origins_of_groups(origin, dealt, np.ones(len(origin)), K), origin)


def test_an_origin_spread_too_thinly_is_not_trained():
    found = origins_of_groups(np.zeros(9, int), np.arange(9) // 5, np.ones(9), K)
    assert found.tolist() == [0] * 5 + [-1] * 4


def test_members_become_their_mean_whichever_markers_each_chose():
    weights, chosen = secret().normal(size=(5, 30)), secret().random((5, 30)) < 0.5
    merged = as_their_mean(weights, chosen)
    np.testing.assert_allclose((merged * chosen).mean(axis=0), (weights * chosen).mean(axis=0))
    assert all(len(set(own[used])) <= 1 for own, used in zip(merged.T, chosen.T, strict=True))


def test_a_class_at_an_upper_limit_hides_its_one_other_value():
    def sums(value):
        values = np.where((CANCER == 1) | (np.arange(100) < 20), 100.0, 1.0)[:, None]
        values[20:44] = 1 + 99 * CANCER[20:44, None]
        values[1] = value
        padded = np.vstack([values, np.ones((60, 1))])
        return moments_by_class(padded, np.append(CANCER, [0] * 60), 2, K, secret())

    np.testing.assert_array_equal(sums(60), sums(46))


def test_a_flattened_marker_keeps_its_gaps():
    values = column([0])
    values[50:60] = np.nan
    assert np.isnan(without_lone_values(values, CANCER, K, secret())).sum() == 10


@pytest.mark.parametrize("patients", [7, 40])
def test_a_few_gaps_become_a_group_or_none_and_are_right_on_average(patients):
    counts = np.tile(np.arange(patients + 1), (4000, 1))
    shown = with_few_rounded(counts, patients, K, secret())
    fewer = np.minimum(shown, patients - shown)
    assert ((fewer == 0) | (fewer >= K)).all()
    np.testing.assert_allclose(shown.mean(axis=0), counts[0], atol=0.2)


def test_a_network_trains_on_no_patients_own_value():
    values = secret().normal(size=(100, 3))
    values[:30, 1] = np.nan
    values[3:, 2] = 0
    shown = as_group_means(values, np.full(3, 7.0), K, secret())
    np.testing.assert_array_equal(np.isnan(shown), np.isnan(values))
    for own, grouped in zip(values[30:, :2].T, shown[30:, :2].T, strict=True):
        assert not np.isin(grouped, own).any() and np.corrcoef(own, grouped)[0, 1] > 0.95
    assert np.unique(shown[:, 0], return_counts=True)[1].min() == K
    assert shown[:, 2].tolist() == [7] * 3 + [0] * 97
