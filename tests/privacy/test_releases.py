"""Each kind of private reply: its sensitivity, its noise, and its charge."""

from collections import defaultdict
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import beta, kstest

from oncofusion.models.build import build_model
from oncofusion.models.predictor import Predictor
from oncofusion.privacy.budget import site_budget
from oncofusion.protocol.exchange import Ready, Sums
from oncofusion.protocol.exchanges.calibrate import Calibrate, NoisedCounts
from oncofusion.protocol.exchanges.describe import Describe, NoisedDescription
from oncofusion.protocol.exchanges.evaluate import Evaluate
from oncofusion.protocol.exchanges.prepare import Prepare
from oncofusion.protocol.exchanges.train import Train
from oncofusion.protocol.menu import REPLIES
from oncofusion.stats.calibration import Calibration
from oncofusion.study.lineup import Lineup
from oncofusion.study.plan import Plan
from oncofusion.study.spec import StudySpec
from oncofusion_client.data.folder import read_cohort, read_study_cohort
from oncofusion_client.local.patients import PatientSplit
from oncofusion_client.release.private import regime as regimes
from oncofusion_client.release.private.noise import Curator
from oncofusion_client.release.refusal import RefusedError
from support.hospitals import CORES
from support.opacus_twin import random_problem

PRIVACY = {"sample_rate": 1.0, "cancer_types": ["Lung", "Liver"], "stages": ["I", "II"]}
PLAN = Plan.model_validate(
    {"models": ["oncofusion"], "validation": "cross-validation", "folds": 2, "privacy": PRIVACY}
)
SPEC = StudySpec(id="s", plan=PLAN, sites={"a": ""})


def regime_at(cohort):
    return regimes.PrivateRegime(
        SPEC,
        SimpleNamespace(
            name="a",
            cohort=lambda: cohort,
            cover=lambda _, own: own,
            keep_predictions=lambda *_: None,
        ),
        None,
        CORES,
    )


def answer(regime, request):
    if isinstance(request, Prepare | Evaluate):
        regime.adopt(request)
    return regime.handlers()[type(request)](request)


def every_reply(cohort, released):
    """Through every step of a private study, on fixed requests."""
    modalities = {
        name: part.model_copy(update={"chosen": part.chosen[:1], "levels": None})
        for name, part in released.recipe.modalities.items()
    }
    recipe = released.recipe.model_copy(
        update={
            "modalities": modalities,
            "origins": ["Lung", "Liver"],
            "origin_weights": [],
            "intercepts": None,
        }
    )
    size = build_model("oncofusion", PLAN, recipe).network.size
    weights = dict.fromkeys(
        Lineup(SPEC, []).trainings, np.random.default_rng(0).normal(0, 0.1, size)
    )
    line = Calibration(
        slope=1, intercept=0, threshold_95=0, threshold_99=0.5, threshold_youden=0, prevalence=0.5
    )
    held = {name: Predictor(weights=weights[name], calibration=line) for name in list(weights)[:2]}
    site = regime_at(cohort)
    for request in (
        Describe(mask_keys={}),
        Prepare(recipes=dict.fromkeys(SPEC.folds, recipe)),
        Train(round=0, broadcasts=weights),
        Calibrate(weights=weights),
        Evaluate(predictors=held, grids={"oncofusion": np.linspace(-3, 3, 7)}),
    ):
        answer(site, request)


@pytest.fixture
def seen(monkeypatch):
    """What the curator was given and gave back, in units of the stated sensitivity."""
    seen, original = defaultdict(list), Curator.noised

    def noised(self, purpose, exact, sensitivity=1, count=1):
        result = original(self, purpose, exact, sensitivity, count)
        seen[purpose].append((exact / sensitivity, (result - exact) / sensitivity))
        return result

    monkeypatch.setattr(Curator, "noised", noised)
    return seen


def test_one_patient_moves_no_release_beyond_its_sensitivity(
    consortium, baseline, seen, monkeypatch
):
    cohort = read_study_cohort(consortium / "synthetic-c")
    repeats = PatientSplit(cohort, SPEC, "a").weight < 1
    # Couple the two runs: no masks, and always a patient's first sample.
    monkeypatch.setattr(regimes, "secret_generator", FixedDraws)
    every_reply(cohort, baseline.model)
    whole = dict(seen)
    assert set(whole) == set(site_budget(SPEC, "a"))
    largest = defaultdict(float)
    typed = (cohort.cancer_type == "Lung") & (cohort.stage == "II")
    for patient in {
        *cohort.patient_ids[repeats][:4],
        *cohort.patient_ids[typed][:3],
        cohort.patient_ids[0],
    }:
        seen.clear()
        every_reply(cohort.where(cohort.patient_ids != patient), baseline.model)
        for purpose, calls in whole.items():
            for (before, _), (after, _) in zip(calls, seen[purpose], strict=True):
                largest[purpose] = max(largest[purpose], np.linalg.norm(before - after))
    assert all(0.45 < change < 1.001 for change in largest.values()), largest


class FixedDraws:
    bit_generator = SimpleNamespace(random_raw=lambda count: np.zeros(count, np.uint64))

    def random(self, shape, dtype=float):
        return np.zeros(shape, dtype)

    def integers(self, high):
        return 0 * high


def test_each_release_has_the_noise_that_it_is_charged_for(consortium, baseline, seen):
    cohort = read_study_cohort(consortium / "synthetic-c")
    cohort = cohort.where(np.arange(len(cohort)) < 20)
    for _ in range(60):
        every_reply(cohort, baseline.model)
    for purpose, charge in site_budget(SPEC, "a").items():
        noise = np.concatenate([added.ravel() for _, added in seen[purpose]])[:100_000]
        assert noise.std() == pytest.approx(
            charge.noise_multiplier, rel=5 / (2 * len(noise)) ** 0.5
        )
        assert kstest(noise / charge.noise_multiplier, "norm").pvalue > 1e-6


@pytest.mark.parametrize("kind", REPLIES.values())
def test_no_reply_that_holds_data_leaves_uncharged(kind, consortium):
    site = regime_at(read_study_cohort(consortium / "synthetic-c"))
    if kind is Ready:
        assert list(kind.model_fields) == ["kind"]
        return
    with pytest.raises(RefusedError, match="uncharged"):
        site.check_release(kind.model_construct())
    if kind not in (NoisedDescription, NoisedCounts, Sums):
        answer(site, Describe(mask_keys={}))
        with pytest.raises(RefusedError, match="uncharged"):
            site.check_release(kind.model_construct())


def audited_epsilon(noise_factor):
    """Plant patients who each light up a marker of their own, half of them at random."""
    canaries, rng = 1000, np.random.default_rng(0)
    plan = Plan.model_validate({"models": ["logistic"], "privacy": {"epsilon": 1.0}})
    budget = site_budget(StudySpec(id="s", plan=plan, sites={"a": "", "b": ""}), "a")
    charge = budget["training"]
    curator = Curator(
        {
            "training": charge.model_copy(
                update={"noise_multiplier": charge.noise_multiplier * noise_factor}
            )
        }
    )
    planted = rng.permutation(canaries) < canaries // 2
    model, weights, rows = random_problem(plan, [canaries], canaries // 2, rng)
    rows.inputs.scores[0][:] = 6 * np.eye(canaries)[planted]
    rows.cancer[:], rows.origin[:] = 1, -1
    learner = model.learner(rows)
    evidence = -sum(
        curator.noised(
            "training", learner.update(0 * weights, {}, 0, regimes.secret_generator())[0]
        )
        for _ in range(charge.count)
    )[:canaries]
    guessed = evidence > np.quantile(evidence, 0.7)
    hits, false = (np.count_nonzero(guessed & side) for side in (planted, ~planted))
    lowest_hit_rate = beta.ppf(0.025, hits, canaries // 2 - hits + 1)
    return np.log((lowest_hit_rate - 1e-5) / beta.ppf(0.975, false + 1, canaries // 2 - false))


def test_a_canary_audit_passes_and_would_catch_a_tenth_of_the_noise():
    full, tenth = audited_epsilon(1), audited_epsilon(0.1)
    print(f"lower bounds on epsilon: {full:.2f} and {tenth:.2f}")
    assert full < 1 < tenth


def test_a_private_site_takes_no_recipe_that_adapts_to_its_labels(baseline, consortium):
    recipe = baseline.model.recipe
    modalities = {
        name: own.changed(chosen=own.chosen[:1]) for name, own in recipe.modalities.items()
    }
    request = Prepare(recipes=dict.fromkeys(SPEC.folds, recipe.changed(modalities=modalities)))
    with pytest.raises(RefusedError, match="no offsets and no reference"):
        regime_at(read_cohort(consortium / "synthetic-a")).adopt(request)
