from collections import defaultdict
from itertools import product
from types import SimpleNamespace
from typing import Annotated

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from oncofusion.disclosure.checks import group_sizes
from oncofusion.disclosure.members import summed_by_class
from oncofusion.disclosure.partition import named_levels, partition
from oncofusion.disclosure.scores import Company, class_counts, stand_ins
from oncofusion.disclosure.sketches import Detail, sketch
from oncofusion.models.predictor import Predictions
from oncofusion.preprocessing.class_sums import ClassSums
from oncofusion.preprocessing.measurements import Assay, Measurements
from oncofusion.protocol.exchange import Exempt, Reply
from oncofusion.protocol.exchanges.class_sums import DraftRecipe
from oncofusion.protocol.exchanges.describe import CohortCounts
from oncofusion.protocol.exchanges.place import Placement, Placements
from oncofusion.record import Floats
from oncofusion.stats.estimates import Tally
from oncofusion.stats.roc import area_under_roc
from oncofusion.stats.score_grid import bin_of, distribution_of
from oncofusion.study.plan import EvaluationSettings, Plan
from oncofusion.study.spec import StudySpec
from oncofusion_client.data.cohort import Cohort
from oncofusion_client.data.folder import read_cohort
from oncofusion_client.local.leaks import unflagged_limits
from oncofusion_client.local.patients import PatientGroups
from oncofusion_client.release.exact.class_sums import class_sums
from oncofusion_client.release.exact.scores import _tallies, _tally
from support.helpers import quick_plan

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


@given(st.integers(K, 80), st.integers(1, 3), st.integers(0, 2**32))
def test_stand_ins_keep_the_mean_and_show_no_single_score(count, repeats, seed):
    scores = np.repeat(np.sort(np.random.default_rng(seed).normal(size=count)), repeats)
    patient = np.arange(len(scores)) // repeats
    found = stand_ins(scores, patient, K)
    assert found.sum() == pytest.approx(scores.sum())
    assert not np.isin(found, scores).any()
    if count >= 2 * K:  # within the top group, only the mean matters
        scores[-repeats:] += 0.5
        scores[-2 * repeats : -repeats] = (scores[-2 * repeats] + scores[-3 * repeats]) / 2
        shift = found.sum() - scores.sum()
        scores[-repeats:] += shift / repeats
        np.testing.assert_allclose(stand_ins(scores, patient, K), found, atol=1e-9)


def test_a_filled_bin_does_not_show_who_took_part():
    rng, cancer = np.random.default_rng(0), np.zeros(300, int)
    members, others, draws = rng.normal(size=(3, 300))
    counts = class_counts(members, cancer, np.arange(300), [Company.MANY] * 2, K, draws)[0]
    evidence = counts[bin_of(np.append(members, others))]
    assert roc_auc_score(np.arange(600) < 300, evidence) < 0.56


def sketched(values):
    """In the most detail that a site ever gives."""
    return sketch(values, Detail(8, max(1, len(values)), 1), K, np.random.default_rng(0))


@given(st.integers(0, 200), st.integers(0, 2**32))
def test_a_sketch_hides_the_extremes(count, seed):
    values = np.random.default_rng(seed).lognormal(size=(count, 3)).astype(np.float32)
    values[: count // 2, 1] = np.nan
    found = sketched(values)
    for column, means, sizes in zip(values.T, found.means, found.sizes, strict=True):
        observed = np.count_nonzero(~np.isnan(column))
        assert sizes.sum() == (observed if observed >= 2 * K else 0)
        assert not ((sizes > 0) & (sizes < K)).any()
        assert not np.isin(means[sizes > 0], column).any()
    if count:
        values[values[:, 0].argmax(), 0] *= 1000
        np.testing.assert_array_equal(sketched(values).means, found.means)


@given(st.integers(2 * K, 300), st.integers(1, 2000), st.integers(0, 2**32))
def test_a_sampled_sketch_has_whole_groups_and_no_patients_value(count, markers, seed):
    rng = np.random.default_rng(seed)
    values = rng.lognormal(size=(count, 20)) * (rng.random((count, 20)) < np.linspace(0, 1, 20))
    values = np.where(rng.random(values.shape) < 0.2, np.nan, values).astype(np.float32)
    found = sketch(values, Detail.allowed(count, markers, K), K, rng)
    assert not ((found.sizes > 0) & (found.sizes < K)).any() and (found.sizes >= 0).all()
    assert not np.isin(found.means[found.sizes > 0], values[values > 0]).any()


def test_the_last_check_finds_small_groups_anywhere():
    small = Placement(cancers=None, controls=Tally.of(np.ones(4), np.arange(4)))
    assert min(group_sizes(Placements(models={"any": small}))) == 4
    assert min(group_sizes(CohortCounts(cancers=12, controls=9, levels={"type": {"A": 10}}))) == 2


def test_the_last_check_holds_back_numbers_that_name_no_group():
    class Careless(Reply):
        mean: float | None = None
        values: Floats | None = None
        patients: int = 0
        declared: Annotated[float, Exempt("a setting")] = 0.5

    assert [*group_sizes(Careless(kind="careless"))] == []
    assert [*group_sizes(Careless(kind="careless", patients=3))] == [3]
    assert [*group_sizes(Careless(kind="careless", mean=7.5))] == [0]
    assert [*group_sizes(Careless(kind="careless", values=np.ones(9)))] == [0]


@pytest.mark.parametrize("beyond", [1, 2, 3, 4, 11])
def test_a_tie_does_not_expose_the_values_beside_it(beyond):
    values = np.zeros((100, 1), np.float32)
    values[:beyond, 0] = np.arange(beyond) + 7.25
    found = sketched(values)
    assert np.count_nonzero(found.means) == beyond // K


@pytest.mark.parametrize("company", [Company.MANY, Company.NONE])
def test_tied_scores_pool_to_the_exact_area(company):
    rng, cancer = np.random.default_rng(0), np.arange(300) % 2
    found = rng.random((4, 300)) < np.where(cancer, 0.4, 0.02)
    sites = np.where(found, rng.normal(2, 1, found.shape), -1.0)
    total = sum(
        class_counts(own, cancer, np.arange(300), [company] * 2, K, rng.normal(size=300))
        for own in sites
    )
    exact = roc_auc_score(np.tile(cancer, 4), sites.ravel())
    assert area_under_roc(*map(distribution_of, total[::-1])) == pytest.approx(exact, abs=0.02)


def test_sums_by_class_never_isolate_the_few_who_have_a_modality(baseline, consortium):
    cohort = read_cohort(consortium / "synthetic-a")
    plan = quick_plan(features={"max_selected": 1})
    spec = StudySpec(id="s", plan=plan, sites={"a": "", "b": ""})
    patients, scaling = (
        PatientGroups(cohort, spec, "a"),
        baseline.model.recipe.modalities["protein"].scaling,
    )
    values = cohort.measurements.assays["protein"].values
    values[np.arange(len(values)) % 9 > 0] = np.nan
    values[::2, 0] = np.nan
    sums = ClassSums(plan, {"protein": scaling})
    draft = DraftRecipe(scalings={"protein": scaling}, patients=1)
    sums.vector[:] = class_sums(cohort.measurements, patients, plan, spec.folds["final"], draft)
    count = sums.modalities["protein"].count
    assert count.any()
    assert not ((count > 0) & (count < K)).any()


@given(st.integers(12, 90), st.integers(0, 2**32))
def test_no_released_group_or_difference_of_two_is_small(count, seed):
    rng, ids = np.random.default_rng(seed), np.arange(count).astype(str).astype(object)

    def levels(*names):
        return rng.choice(np.array(names, object), count, p=rng.dirichlet(np.full(len(names), 0.6)))

    cancer = (rng.random(count) < rng.uniform(0.1, 0.9)) * 1
    types, stages = (
        np.where(cancer, levels("", *names), "") for names in ("ABC", ("I", "II", "III"))
    )
    sex = levels("", "female", "male")
    measured = Measurements({}, sex, rng.normal(60, 9, count), np.full(count, ""))
    cohort = Cohort(
        ids, ids, np.arange(count), cancer, types, stages, {"ward": levels("", "x", "y")}, measured
    )
    subgroups = ["sex", "age", "ward"]
    patients = PatientGroups(
        cohort,
        StudySpec(id="s", plan=quick_plan(evaluation={"subgroups": subgroups}), sites={"a": ""}),
        "a",
    )

    # Calling one patient at a time shows who is in each released group.
    members = defaultdict(lambda: np.zeros(count, bool))
    for row in range(count):
        calls = np.arange(count) == row
        scored = Predictions(
            np.zeros(count, "f4"), calls, calls, calls, calls, np.full((count, 2), "", object)
        )
        for metric, tally in _tallies(
            scored, patients, EvaluationSettings(subgroups=subgroups)
        ).items():
            if metric.startswith(("sensitivity_99", "specificity_99")):
                members[metric][row] = 0 < tally.y < tally.n
    for first, second in product(members.values(), repeat=2):
        assert first.sum() >= K
        assert not 0 < (first ^ second).sum() < K


def test_a_tally_hides_the_value_of_a_lone_patient_with_repeats():
    patient, rows = np.append(np.arange(40), 0), np.ones(41, bool)
    patients = SimpleNamespace(index=patient, minimum=K, count=lambda _: 40)
    calls = [
        np.isin(np.arange(41), own)
        for own in ([0, *range(1, 20)], [40, *range(2, 21)], range(1, 21))
    ]
    sent = [_tally(own, rows, patients) for own in calls]
    assert len({(tally.y, tally.nn, tally.ny) for tally in sent}) == 1
    steps = 4 * np.log2([tally.variance for tally in sent])
    np.testing.assert_allclose(steps, steps.round())


def test_two_ceilings_are_not_taken_for_a_floor():
    values = np.sort(np.random.default_rng(0).lognormal(4, 1, 400)).astype("f4")
    values[-22:], values[-12:] = 1000, 1200
    assay, cancer = (
        Assay(["x"], values[:, None], np.zeros((400, 1), "i1")),
        (np.arange(400) >= 200) * 1,
    )
    lower, upper = unflagged_limits("protein", assay, np.ones(400, bool), cancer, K)
    assert lower < 0 and upper == 1000


def test_members_of_a_model_fitted_from_sums_never_differ_by_a_few_patients_of_a_class():
    classes = np.repeat([0, 1, 2], [40, 6, 3])
    trains = summed_by_class(np.arange(49) % 5, classes, Plan())
    assert [trains[:, classes == label].sum(axis=1).tolist() for label in range(3)] == [
        [32] * 5,
        [6] * 5,
        [0] * 5,
    ]


@given(st.integers(5, 140), st.sampled_from(["leave-one-site-out", "cross-validation"]))
def test_no_member_leaves_out_only_a_few_patients(count, validation):
    ids, blank = np.arange(count).astype(str).astype(object), np.full(count, "", object)
    cancer = (np.arange(count) % 3 == 0) * (count > 7) * 1
    measured = Measurements({}, blank, np.zeros(count), blank)
    cohort = Cohort(ids, ids, np.arange(count), cancer, blank, blank, {}, measured)
    spec = StudySpec(id="s", plan=Plan(validation=validation), sites={"a": "", "b": ""})
    patients = PatientGroups(cohort, spec, "b")
    for part in np.unique(patients.cv_fold):
        sizes = np.unique(patients.inner_fold[patients.cv_fold == part], return_counts=True)[1]
        assert sizes.min() >= K or len(sizes) == 1
