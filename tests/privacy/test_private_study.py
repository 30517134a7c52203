import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr
from sklearn.metrics import roc_auc_score

from oncofusion.preprocessing.steps import NO_LIMIT, Limiting
from oncofusion.privacy.accounting import epsilon_of
from oncofusion.stats.distribution import Distribution
from oncofusion.study.plan import Privacy
from oncofusion.study.provenance import GivenModel
from oncofusion_client.data.folder import read_study_cohort
from oncofusion_client.home.home import SiteHome
from oncofusion_client.use.trained import TrainedModel
from oncofusion_server.regimes.private import tails
from oncofusion_server.regimes.private.evaluate import Noised, figures, score_grid
from oncofusion_server.regimes.private.preview import preview
from oncofusion_sim.synthetic import write_consortium
from support.helpers import command, real_data, results_of
from support.hospitals import approve_all, conduct, spec_of
from support.private_studies import cohort_of, private_study


def test_a_private_study_from_the_command_line(tmp_path):
    plan = tmp_path / "plan.toml"
    plan.write_text(
        'external_sites = ["synthetic-d"]\n[privacy]\nepsilon = 8\n'
        'cancer_types = ["Lung", "Liver", "Ovary"]\nstages = ["I", "II", "III"]\n'
    )
    assert "pooled" in command("study", "budget", plan, "--sites", 3, "--size", "100:150").stdout
    command("simulate", "--plan", plan, "--out", tmp_path / "run")
    results = results_of(tmp_path / "run")
    assert all(7.9 < site["epsilon"] <= 8 for site in results["privacy"].values())
    assert results["models"]["oncofusion"]["external"]["pooled"]["auroc"]["value"] > 0.7
    assert "differentially private" in (tmp_path / "run/report.html").read_text()
    site = tmp_path / "run/synthetic-data/synthetic-a"
    command("predict", tmp_path / "run/model", site, "--out", tmp_path / "scored.csv")
    scored = pd.read_csv(tmp_path / "scored.csv").merge(pd.read_csv(site / "samples.csv"))
    scored = scored.dropna(subset="probability")
    assert roc_auc_score(scored.cancer, scored.probability) > 0.7


@pytest.mark.parametrize("noise", [1, 5])
@pytest.mark.parametrize("gap", [0, 0.36, 1.5, 2.2, 3.3])
def test_intervals_cover_the_truth_with_the_noise(noise, gap):
    rng, covered = np.random.default_rng(0), []
    centres = np.array([[-9], [gap - 9]])  # as at a low prevalence
    edges = score_grid(*(Distribution.of(rng.normal(centre, 1, 200)) for centre in centres))
    shares = np.diff(ndtr(edges - centres), prepend=0, append=1)
    for _ in range(600):
        exact = {
            "scores": rng.multinomial(400, shares),
            "calls": rng.multinomial(400, [[0.95, 0.04, 0.01]] * 2),
        }
        noised = Noised(
            {key: rng.normal(part, noise) for key, part in exact.items()},
            dict.fromkeys(exact, noise**2),
        )
        found = figures(noised, Privacy(), rng)
        truths = {"auroc": ndtr(gap / 2**0.5), "specificity_95": 0.95}
        covered.append(
            [
                abs(found[key][0] - truth) < 1.96 * found[key][1] ** 0.5
                for key, truth in truths.items()
            ]
        )
    assert np.mean(covered, axis=0).min() >= 0.92


def cohorts_in(folder):
    return {
        site.name: read_study_cohort(site) for site in sorted(folder.iterdir()) if site.is_dir()
    }


def made_up(sizes, values_of, seed=0):
    """Sites of so many controls and cancers. `values_of` takes the labels and a generator."""
    rng = np.random.default_rng(seed)
    labels = {f"site{number}": np.repeat([0, 1], own) for number, own in enumerate(sizes)}
    return {name: cohort_of(own, protein=values_of(own, rng)) for name, own in labels.items()}


def shifted(cancer, rng, markers=12):
    """The best AUROC is 0.92."""
    return rng.normal(cancer[:, None] * (np.arange(markers) < 4), 1)


def log_normal(cancer, rng):
    return 20 * np.exp(0.6 * shifted(cancer, rng))


@pytest.mark.parametrize(("epsilon", "auroc", "sensitivity"), [(1, 0.9, 0.25), (3, 0.945, 0.5)])
def test_cancerseek_with_only_an_epsilon(epsilon, auroc, sensitivity):
    cohorts = cohorts_in(real_data("cohorts/cancerseek"))
    runs = [private_study(cohorts, epsilon, seed) for seed in range(3)]
    assert np.mean([run.auroc for run in runs]) >= auroc
    assert np.mean([run.sensitivity for run in runs]) >= sensitivity
    assert min(run.specificity for run in runs) >= 0.975
    for run in runs:
        reported = run.outcome.results.models["oncofusion"].pooled["auroc"]
        assert abs(reported.value - run.auroc) < reported.high - reported.low


@pytest.mark.parametrize(
    "values_of",
    [
        log_normal,
        lambda cancer, rng: 140 + 3 * shifted(cancer, rng),
        lambda cancer, rng: 10.0 ** np.arange(-4, 8) * np.exp(shifted(cancer, rng)),
        lambda cancer, rng: -700 + 50 * shifted(cancer, rng),
        shifted,
    ],
    ids=["log-normal", "narrow", "any magnitude", "negative", "around zero"],
)
def test_any_scale_is_found_and_its_samples_get_calls(values_of):
    run = private_study(made_up([(200, 200)] * 3, values_of), 3)
    assert run.auroc > 0.88
    assert run.specificity >= 0.975
    assert not run.found("noised_scales")
    values = values_of(np.repeat([0, 1], 100), np.random.default_rng(1))
    scored = TrainedModel(run.outcome.model).predict(
        {"protein": pd.DataFrame(values).add_prefix("m")}
    )
    assert scored.call.notna().all()


@pytest.mark.parametrize(
    ("markers", "epsilon"), [(100, 8), (100, 1), pytest.param(5000, 8, marks=pytest.mark.thorough)]
)
def test_noise_invents_no_limit_and_no_constant(markers, epsilon):
    def values_of(cancer, rng):
        return 20 * np.exp(0.6 * shifted(cancer, rng, markers))

    run = private_study(made_up([(150, 150)] * 2, values_of), epsilon, training={"rounds": 2})
    for recipe in run.outcome.recipes.values():
        limits = recipe.modalities["protein"].scaling.step(Limiting)
        assert len(limits.lower) == markers
        assert (limits.lower == -NO_LIMIT).all() and (limits.upper == NO_LIMIT).all()
    assert {finding.kind for finding in run.outcome.results.findings} <= {
        "noised",
        "vague_scales",
        "trained_together",
    }


@pytest.mark.parametrize("epsilon", [8, 50])
def test_thresholds_hold_where_a_wide_model_fits_its_own_controls(epsilon):
    def values_of(cancer, rng):
        return np.exp(shifted(cancer, rng, 400))

    assert private_study(made_up([(150, 100)] * 3, values_of), epsilon).specificity >= 0.98


def test_detection_limits_that_go_with_the_label_teach_nothing():
    def values_of(cancer, rng):
        values = rng.lognormal(3, 0.6, (len(cancer), 6))
        limits = np.where(cancer, 20.0, 5.0)[:, None] + 0 * values
        return np.where(values < limits, np.char.add("<", limits.astype(str)), values.astype(str))

    run = private_study(made_up([(200, 200)] * 3, values_of), 8)
    lower = run.outcome.model.recipe.modalities["protein"].scaling.step(Limiting).lower
    assert ((lower >= 20) & (lower < 24)).all()
    assert run.auroc == pytest.approx(0.5, abs=0.06)


def test_a_held_out_site_never_shapes_its_fold():
    """Here the first site changes from one that trains alone to one that trains with others."""
    cohorts = made_up([(150, 150), (150, 150), (200, 0), (0, 200)], log_normal)
    altered = cohorts | made_up([(0, 90)], lambda cancer, rng: 1e3 * log_normal(cancer, rng), 1)
    first, second = (
        private_study(own, 3, training={"rounds": 5}).outcome.results.models["oncofusion"].trainings
        for own in (cohorts, altered)
    )
    assert [one == other for one, other in zip(first, second, strict=True)] == [True] + [False] * 4


@pytest.mark.parametrize(
    ("sizes", "validation"),
    [([(250, 0), (0, 250)] * 2, "leave-one-site-out"), ([(600, 0), (0, 600)], "cross-validation")],
)
def test_sites_with_one_class_train_together(sizes, validation):
    run = private_study(
        made_up(sizes, log_normal), 8, validation=validation, folds=2, training={"rounds": 10}
    )
    assert run.found("trained_together")
    assert run.sensitivity > 0.25
    assert run.specificity >= 0.975


def test_a_difference_between_sites_does_not_pass_for_cancer():
    def values_of(cancer, rng):
        return np.exp(rng.normal(cancer.mean(), 0.5, (len(cancer), 10)))

    run = private_study(made_up([(300, 80), (80, 300)] * 2, values_of), 8)
    assert run.auroc < 0.6


def test_a_marker_in_another_unit_at_one_site_is_named():
    def values_of(cancer, rng):
        return log_normal(cancer, rng) * np.where(
            np.arange(12) == 5, 1000 if len(cancer) == 300 else 1, 1
        )

    run = private_study(made_up([(200, 200), (200, 200), (150, 150)], values_of), 8)
    assert [(own.markers, own.sites) for own in run.found("noised_scales")] == [(["m5"], ["site2"])]


def test_public_ranges_leave_their_budget_to_training():
    cohorts = made_up([(100, 100)] * 3, log_normal)
    ranges = {"protein": {f"m{at}": {"lower": 7, "upper": 80} for at in range(12)}}
    runs = [private_study(cohorts, 2, privacy={"ranges": own}) for own in ({}, ranges)]
    without, ranged = (
        {own.purpose: own.noise_multiplier for own in run.spent["site0"]} for run in runs
    )
    assert ranged["own model"] < 0.93 * without["own model"]
    quartiles = runs[1].outcome.model.recipe.modalities["protein"].scaling.quartiles
    np.testing.assert_allclose(quartiles, [[15.6, 36]] * 12, rtol=0.05)
    assert runs[1].auroc > 0.85


@pytest.mark.parametrize(
    ("dominance", "draw"),
    [
        (0, lambda rng, size: rng.normal(-1, 1, size)),
        (0.3, lambda rng, size: rng.gumbel(-1, 0.7, size)),
        (
            0.9,
            lambda rng, size: (
                rng.normal(-0.8, 0.15, size) + (rng.random(size) < 0.15) * rng.gamma(5, 0.4, size)
            ),
        ),
    ],
    ids=["normal", "skewed", "one marker"],
)
@pytest.mark.parametrize("noise", [1, 12, 35])
def test_thresholds_hold_whatever_the_noise(dominance, draw, noise):
    rng = np.random.default_rng(0)
    edges, population = tails.edges_for(700, noise), draw(rng, 10**5)
    rates = []
    for _ in range(20):
        cells = np.bincount(np.searchsorted(edges, draw(rng, 700)), minlength=len(edges) + 1)
        counts = tails.Counts(rng.normal(cells, noise), noise, rng.normal(700, noise), noise)
        draws = tails.drawn_quantiles(counts, edges, tails.Prior.of_controls(dominance))
        rates.append(np.mean(population > tails.thresholds(draws)[1]))
    assert np.median(rates) <= (0.011 if noise == 1 or not dominance else 0.02)
    assert 0.0002 < np.mean(rates) <= 0.025


def test_the_budget_predicts_the_precision_of_a_study():
    sizes = [(300, 200)] * 3
    run = private_study(made_up(sizes, log_normal), 2)
    expected = preview(run.outcome.results.plan, sizes, run.auroc).precision
    pooled = run.outcome.results.models["oncofusion"].pooled
    for metric, margin in zip(
        ("auroc", "sensitivity_99"), expected.margins["pooled"], strict=False
    ):
        assert (pooled[metric].high - pooled[metric].low) / 2 == pytest.approx(margin, rel=0.3)
    assert run.sensitivity == pytest.approx(expected.sensitivity, abs=0.15)
    assert not preview(run.outcome.results.plan, [(300, 10)] * 3, 0.9).precision.is_feasible


def test_a_site_that_requires_privacy_validates_a_finished_model(baseline, tmp_path):
    write_consortium(tmp_path / "new", seed=7)
    folder = tmp_path / "new/synthetic-a"
    home = SiteHome.create(tmp_path / "a", "a", folder)
    with (home.folder / "settings.toml").open("a") as settings:
        settings.write("[privacy]\nmax_study_epsilon = 3.0\n")
    model = baseline.model
    spec = spec_of({"a": home}, model.validation_plan(["a"], False, 3.0))
    spec = spec.changed(given=GivenModel(trained_on=model.trained_on, training_sites=[]))
    approve_all({"a": home}, spec)
    results = conduct({"a": home}, spec, given=model)
    scored = (
        TrainedModel(model)
        .predict(folder)
        .merge(pd.read_csv(folder / "samples.csv"))
        .dropna(subset="probability")
    )
    reported = results.models["oncofusion"].pooled["auroc"]
    assert reported.value == pytest.approx(
        roc_auc_score(scored.cancer, scored.probability), abs=reported.high - reported.low
    )
    assert reported.high - reported.low < 0.25
    assert epsilon_of(home.ledger.spent()["s"], 1e-5) == pytest.approx(3, abs=0.01)


def sparse_panel(cancer, rng):
    carries = rng.random((len(cancer), 30)) < 0.004 + 0.06 * cancer[:, None]
    return carries * 10 ** rng.normal(-2, 0.6, carries.shape).clip(max=-0.2)


def one_marker(cancer, rng):
    return ((rng.random(len(cancer)) < 0.2 + 0.65 * cancer) * rng.lognormal(3 + 3 * cancer, 1.5))[
        :, None
    ]


@pytest.mark.parametrize("values_of", [sparse_panel, one_marker])
def test_figures_and_calls_hold_where_most_values_are_zero(values_of):
    rng = np.random.default_rng(0)
    cancer = np.repeat([0, 1], [400, 200])
    tables = {name: values_of(cancer, rng) for name in "abc"}
    cohorts = {name: cohort_of(cancer, mutation=own) for name, own in tables.items()}
    runs = [private_study(cohorts, 8, seed) for seed in range(3)]
    assert np.mean([run.specificity for run in runs]) >= 0.98
    reported = [run.outcome.results.models["oncofusion"].pooled["auroc"] for run in runs]
    assert sum(own.low < run.auroc < own.high for own, run in zip(reported, runs, strict=True)) >= 2
    for run in runs:
        scored = TrainedModel(run.outcome.model).predict(
            {"mutation": pd.DataFrame(tables["a"]).add_prefix("m")}, explain=False
        )
        assert scored.call.notna().all()
