"""Each kind of private reply: its sensitivity, its noise, and its charge."""

from collections import defaultdict
from contextlib import suppress
from functools import partial
from itertools import product
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import beta, kstest

from oncofusion.errors import OncoFusionError
from oncofusion.models.build import build_model
from oncofusion.models.predictor import Predictor
from oncofusion.models.protocol import Scores
from oncofusion.preprocessing.steps import NormalScoring
from oncofusion.privacy.accounting import epsilon_of
from oncofusion.privacy.budget import Purpose, is_within, site_budget
from oncofusion.protocol.exchange import Ready, Sums
from oncofusion.protocol.exchanges.calibrate import Calibrate, NoisedCounts
from oncofusion.protocol.exchanges.describe import Describe, NoisedDescription
from oncofusion.protocol.exchanges.evaluate import Evaluate
from oncofusion.protocol.exchanges.prepare import Prepare
from oncofusion.protocol.exchanges.train import Train
from oncofusion.protocol.exchanges.train_alone import NoisedModels, TrainAlone
from oncofusion.protocol.menu import REPLIES
from oncofusion.stats.calibration import Calibration
from oncofusion.study.lineup import Lineup
from oncofusion.study.plan import Plan
from oncofusion.study.spec import StudySpec
from oncofusion_client.data.folder import read_cohort, read_study_cohort
from oncofusion_client.local.isolated import scored_apart
from oncofusion_client.local.patients import PatientSplit
from oncofusion_client.release.private import regime as regimes
from oncofusion_client.release.private.noise import Curator
from oncofusion_client.release.refusal import RefusedError
from support.hospitals import CORES
from support.opacus_twin import random_problem

PRIVACY = {"cancer_types": ["Lung", "Liver"], "stages": ["I", "II"]}
PLAN = Plan.model_validate({"training": {"rounds": 3}, "privacy": PRIVACY})
SPEC = StudySpec(id="s", plan=PLAN, sites={"a": "", "b": ""})
TRAININGS = Lineup(SPEC).trainings


def regime_at(cohort):
    site = SimpleNamespace(
        name="a", cohort=lambda: cohort, cover=lambda _, own: own, keep_predictions=lambda *_: None
    )
    return regimes.PrivateRegime(SPEC, site, None, CORES)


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
    model = build_model("oncofusion", PLAN, recipe)
    state = {"weights": np.random.default_rng(0).normal(0, 0.1, model.network.size).astype("f4")}
    trained = [name for name, own in TRAININGS.items() if "a" in own.fold.training_sites]
    line = Calibration(
        slope=1, intercept=0, threshold_95=0, threshold_99=0.5, threshold_youden=0, prevalence=0.5
    )
    held = {"oncofusion, without a": Predictor(weights=state["weights"], calibration=line)}
    grid = np.linspace(-3, 3, 7)
    site = regime_at(cohort)
    for request in (
        Describe(mask_keys={}),
        Prepare(recipes=dict.fromkeys(SPEC.folds, recipe)),
        TrainAlone(recipe=recipe, models=["oncofusion"]),
        Train(
            round=0,
            broadcasts=dict.fromkeys(trained, model.broadcast(state, 0)),
            sites={name: ["a"] for name in trained},
        ),
        Calibrate(
            weights=dict.fromkeys(trained, state["weights"]), grids=dict.fromkeys(trained, grid)
        ),
        Evaluate(predictors=held, grids={"oncofusion": grid}),
    ):
        answer(site, request)


@pytest.fixture
def seen(monkeypatch):
    """What the curator was given, and the noise that it added.

    Each release that `seen.earlier` has is answered as it was then, so that later steps are alike.
    """
    seen, original = Seen(list), Curator.noised

    def noised(self, purpose, exact, count=1):
        result = original(self, purpose, exact, count)
        if seen.earlier:
            result = sum(seen.earlier[purpose][len(seen[purpose])])
        seen[purpose].append((exact, result - exact))
        return result

    monkeypatch.setattr(Curator, "noised", noised)
    return seen


class Seen(defaultdict):
    earlier = None

    def largest_changes(self, work):
        """By purpose, between the earlier releases and those of `work`."""
        self.clear()
        work()
        return {
            purpose: max(
                np.linalg.norm(before - after)
                for (before, _), (after, _) in zip(calls, self[purpose], strict=True)
            )
            for purpose, calls in self.earlier.items()
        }


def test_one_patient_moves_no_release_beyond_its_sensitivity(
    consortium, baseline, seen, monkeypatch
):
    cohort = read_study_cohort(consortium / "synthetic-c")
    repeats = PatientSplit(cohort, SPEC, "a").weight < 1
    # Couple the two runs: no masks, and always a patient's first sample.
    monkeypatch.setattr(regimes, "secret_generator", FixedDraws)
    every_reply(cohort, baseline.model)
    seen.earlier = dict(seen)
    assert set(seen) == set(site_budget(SPEC, "a"))
    typed = (cohort.cancer_type == "Lung") & (cohort.stage == "II")
    ids = cohort.patient_ids
    changes = pd.DataFrame(
        seen.largest_changes(partial(every_reply, cohort.where(ids != patient), baseline.model))
        for patient in {*ids[repeats][:4], *ids[typed][:3], ids[0]}
    )
    assert changes.max().between(0.45, 1.001).all(), changes.max()


HOSTILE_CELLS = [
    "45",
    "1e25",
    "-1e25",
    "0",
    "",
    "<1e20",
    ">1e-20",
    "<LOD",
    "45%",
    "1,250",
    "ng/mL",
    "sample_id",
    "\xff",
]


@pytest.mark.parametrize("written_in", ["fraction", "percent"])
def test_one_hostile_row_on_disk_is_refused_or_moves_no_release_further(
    written_in, sites, baseline, seen, monkeypatch
):
    folder = sites / "synthetic-c"
    if written_in == "percent":
        table = pd.read_csv(folder / "methylation.csv", index_col=0)
        (100 * table).to_csv(folder / "methylation.csv")
        with pytest.raises(OncoFusionError, match='give scale = "percent"'):
            regime_at(read_study_cohort(folder))
        (folder / "site.toml").write_text(
            "[modalities]\nmutation.file = 'mutation.csv'\nprotein.file = 'protein.csv'\n"
            "methylation = { file = 'methylation.csv', scale = 'percent' }\n"
        )
    monkeypatch.setattr(regimes, "secret_generator", FixedDraws)

    def from_disk():
        every_reply(read_study_cohort(folder), baseline.model)

    from_disk()
    seen.earlier = dict(seen)
    clean = {path: path.read_bytes().splitlines(True) for path in folder.glob("*.csv")}
    answered = 0
    for cell, target in product(HOSTILE_CELLS, ["methylation", "protein"]):
        for path, (header, *rows) in clean.items():
            cells = [cell.join('""') if path.stem == target else ""] * header.count(b",")
            if path.stem == "samples":
                cells = ["1" * (name == b"cancer") for name in header.strip().split(b",")[1:]]
            row = ",".join(["hostile", *cells]).encode("latin-1") + b"\n"
            path.write_bytes(b"".join([header, row, *rows]))
        with suppress(OncoFusionError):
            assert max(seen.largest_changes(from_disk).values()) < 1.001, (cell, target)
            answered += 1
    assert answered >= len(HOSTILE_CELLS)


@pytest.mark.parametrize(
    ("before", "cure"),
    [(b"Run of 3 May\n", "header_line = 2"), (b"", "UTF-8")],
)
def test_what_rows_decided_must_be_stated(before, cure, sites):
    path = sites / "synthetic-c/protein.csv"
    path.write_bytes(before + path.read_bytes() + (b"" if before else b"* in \xb5g, as exported\n"))
    with pytest.raises(OncoFusionError, match=cure):
        regime_at(read_study_cohort(path.parent))


class FixedDraws:
    bit_generator = SimpleNamespace(random_raw=lambda count: np.zeros(count, np.uint64))

    def random(self, shape, dtype=float):
        return np.zeros(shape, dtype)

    def integers(self, high):
        return 0 * high


def test_each_release_has_the_noise_that_it_is_charged_for(consortium, baseline, seen):
    cohort = read_study_cohort(consortium / "synthetic-c")
    cohort = cohort.where(np.arange(len(cohort)) < 20)
    for _ in range(40):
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
    if kind not in (NoisedDescription, NoisedCounts, NoisedModels, Sums):
        answer(site, Describe(mask_keys={}))
        with pytest.raises(RefusedError, match="uncharged"):
            site.check_release(kind.model_construct())


def audited_epsilon(purpose, noise_factor):
    """Plant patients who each light up a marker of their own, half of them at random."""
    canaries, rng = 1000, np.random.default_rng(0)
    plan = Plan.model_validate({"models": ["logistic"], "privacy": {"epsilon": 1.0}})
    budget = site_budget(StudySpec(id="s", plan=plan, sites={"a": "", "b": ""}), "a")
    charge = budget[purpose]
    curator = Curator(
        {purpose: charge.changed(noise_multiplier=charge.noise_multiplier * noise_factor)}
    )
    planted = rng.permutation(canaries) < canaries // 2
    model, weights, rows = random_problem(plan, [canaries], canaries // 2, rng)
    rows.inputs.scores[0][:] = 6 * np.eye(canaries)[planted]
    rows.cancer[:], rows.origin[:] = 1, -1
    learner = model.learner(rows)
    sent = np.append(0 * weights, np.full(canaries, 10, np.float32))
    evidence = -sum(
        curator.noised(purpose, learner.update(sent, {}, 0, regimes.secret_generator())[0])
        for _ in range(charge.count or plan.training.rounds)
    )[:canaries]
    guessed = evidence > np.quantile(evidence, 0.7)
    hits, false = (np.count_nonzero(guessed & side) for side in (planted, ~planted))
    lowest_hit_rate = beta.ppf(0.025, hits, canaries // 2 - hits + 1)
    return np.log((lowest_hit_rate - 1e-5) / beta.ppf(0.975, false + 1, canaries // 2 - false))


@pytest.mark.parametrize("purpose", [Purpose.OWN_MODEL, Purpose.TRAINING])
def test_a_canary_audit_passes_and_would_catch_a_tenth_of_the_noise(purpose):
    full, tenth = audited_epsilon(purpose, 1), audited_epsilon(purpose, 0.1)
    print(f"lower bounds on epsilon: {full:.2f} and {tenth:.2f}")
    assert full < 1 < tenth


def test_a_site_pays_for_its_own_model_or_for_rounds_but_never_both():
    budget = site_budget(SPEC, "a")
    own = budget[Purpose.OWN_MODEL].changed(count=PLAN.training.rounds)
    others = [charge for purpose, charge in budget.items() if purpose is not Purpose.TRAINING]
    assert is_within(budget, budget.values())
    assert is_within(budget, [own, *others])
    assert not is_within(budget, [own, budget[Purpose.TRAINING].changed(count=1)])
    assert epsilon_of([own, *others], 1e-5) <= epsilon_of(budget.values(), 1e-5) <= 8


def test_a_private_site_takes_no_recipe_that_adapts_to_its_labels(baseline, consortium):
    recipe = baseline.model.recipe
    modalities = {
        name: own.changed(chosen=own.chosen[:1]) for name, own in recipe.modalities.items()
    }
    request = Prepare(recipes=dict.fromkeys(SPEC.folds, recipe.changed(modalities=modalities)))
    with pytest.raises(RefusedError, match="no offsets and no reference"):
        regime_at(read_cohort(consortium / "synthetic-a")).adopt(request)


def test_no_recipe_has_quantiles_out_of_order():
    with pytest.raises(ValueError, match="never fall"):
        NormalScoring(quantiles=[[0, 3, 0, 10]], scores=[[0, 1, 2, 3]])


def test_a_finished_model_cannot_fail_on_one_patient_or_compare_two(baseline):
    def score(weights, inputs):
        values = inputs.scores[0][:, 0]
        if (values == 2).any():
            raise IndexError
        return Scores(values.cumsum()[None], np.zeros((1, *inputs.possible.shape)))

    inputs = baseline.model.recipe.blank_inputs(3)
    inputs.scores[0][:, 0] = [1, 2, 3]
    assert scored_apart(SimpleNamespace(score=score), None, inputs).logit.tolist() == [[1, 0, 3]]
