import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import kstest

from oncofusion.security.secure_sum import MaskKey, Masks, new_secret, public_part, total


def masks_of(count):
    secrets = {f"site {index}": new_secret() for index in range(count)}
    keys = {
        site: MaskKey(key=public_part(secret), signature=b"") for site, secret in secrets.items()
    }
    return {site: Masks(site, secret, keys, b"study") for site, secret in secrets.items()}


@given(st.integers(1, 7), st.integers(0, 300), st.sampled_from([1e-4, 1, 70]))
def test_the_total_is_the_plain_sum(count, length, scale):
    masks = masks_of(count)
    values = np.random.default_rng(length).uniform(-scale, scale, (count, length))
    hidden = [own.mask(row, masks, b"") for own, row in zip(masks.values(), values, strict=True)]
    np.testing.assert_allclose(total(hidden), values.sum(axis=0), atol=1e-6, rtol=1e-6)


def test_anything_less_than_the_total_is_noise():
    masks, zeros = masks_of(3), np.zeros(20_000)
    first, second, third = (own.mask(zeros, masks, b"1") for own in masks.values())
    later = masks["site 0"].mask(zeros, masks, b"2")
    for seen in (first, first + second, later - first):
        assert kstest(seen / 2**32, "uniform").pvalue > 1e-6
    for wrong in ([first, second], [later, second, third]):
        with pytest.raises(ValueError, match="do not cancel"):
            total(wrong)


@pytest.mark.parametrize("value", [171, -171, np.nan, np.inf])
def test_a_value_that_could_overflow_the_total_is_refused(value):
    masks = masks_of(3)
    with pytest.raises(OverflowError):
        masks["site 0"].mask(np.array([0, value]), masks, b"")
    largest = [own.mask(np.array([170.0, -170.0]), masks, b"") for own in masks.values()]
    assert total(largest).tolist() == [510, -510]
