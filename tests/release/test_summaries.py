from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oncofusion.messages.replies import Census, ClassScores, OutOfFold
from oncofusion.stats.distribution import Distribution
from oncofusion_client.release.checks import group_sizes
from oncofusion_client.release.describe import sketch
from oncofusion_client.release.groups import named_levels, partition
from oncofusion_client.release.scores import histogram

K = 5
cells = st.lists(
    st.tuples(
        st.sampled_from(["", "A", "B", "C"]), st.sampled_from(["", "I", "II"]), st.integers(1, 12)
    ),
    min_size=1,
    max_size=9,
).filter(lambda found: sum(size for *_, size in found) >= K)


@given(cells)
def test_no_sum_or_difference_of_blocks_isolates_a_small_group(found):
    types, stages, sizes = zip(*found, strict=True)
    attributes = {"type": types, "stage": stages}
    blocks = partition({k: np.repeat(np.array(v, object), sizes) for k, v in attributes.items()}, K)
    groups = np.array([part == level for part in blocks.values() for level in set(part)], int)
    for signs in product((-1, 0, 1), repeat=len(groups)):
        assert not 0 < np.count_nonzero(np.array(signs) @ groups) < K


def test_large_levels_keep_their_names():
    types = np.repeat(np.array(["A", "B", "C", "D"], object), [30, 20, 8, 2])
    stages = np.resize(np.array(["I", "II"], object), len(types))
    blocks = partition({"type": types, "stage": stages}, K)
    assert named_levels(blocks["type"]) == ["A", "B"]
    assert named_levels(blocks["stage"]) == ["I", "II"]


@given(st.lists(st.floats(-40, 40, width=32), max_size=80), st.integers(1, 3))
def test_histogram_bins_hold_enough_patients_and_keep_the_mean(scores, repeats):
    scores = np.repeat(scores, repeats)
    found = histogram(scores, np.arange(len(scores)) // repeats, K)
    if len(scores) < K * repeats:
        assert found is None
    else:
        assert found.weights.min() >= K * repeats
        assert found.points @ found.weights == pytest.approx(scores.sum(), abs=1e-2)


@given(st.integers(0, 200), st.integers(0, 2**32))
def test_a_sketch_hides_the_extremes(count, seed):
    values = np.random.default_rng(seed).lognormal(size=(count, 3)).astype(np.float32)
    values[: count // 2, 1] = np.nan
    found = sketch(values, 32, K)
    for column, means, sizes in zip(values.T, found.means, found.sizes, strict=True):
        observed = np.count_nonzero(~np.isnan(column))
        assert sizes.sum() == (observed if observed >= 2 * K else 0)
        assert not ((sizes > 0) & (sizes < K)).any()
        assert not np.isin(means[sizes > 0], column).any()
    if count:
        values[values[:, 0].argmax(), 0] *= 1000
        np.testing.assert_array_equal(sketch(values, 32, K).means, found.means)


def test_the_last_check_finds_small_groups_anywhere():
    small = Distribution.of(np.array([0.0, 1.0]), np.array([9.0, 4.0]))
    reply = OutOfFold(scores={"any": ClassScores(cancers=None, controls=small)})
    assert min(group_sizes(reply)) == 4
    assert min(group_sizes(Census(cancers=12, controls=9, levels={"type": {"A": 10}}))) == 2
