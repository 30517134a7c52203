import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr
from sklearn.metrics import roc_auc_score

from oncofusion.stats.distribution import Distribution
from oncofusion.study.plan import Plan, Privacy
from oncofusion_client.home.home import SiteHome
from oncofusion_client.release.private import noise as mechanism
from oncofusion_client.release.private import regime
from oncofusion_server.regimes.private.evaluate import Noised, figures, score_grid
from support.helpers import command, real_data, results_of
from support.hospitals import approve_all, conduct, spec_of


@pytest.mark.thorough
def test_a_private_study_from_the_command_line(tmp_path):
    plan = tmp_path / "plan.toml"
    plan.write_text(
        'external_sites = ["synthetic-d"]\n[privacy]\nepsilon = 8\n'
        'cancer_types = ["Lung", "Liver", "Ovary"]\nstages = ["I", "II", "III"]\n'
    )
    assert "training" in command("study", "budget", plan, "--sites", 3).stdout
    command("simulate", "--plan", plan, "--out", tmp_path / "run")
    results = results_of(tmp_path / "run")
    assert all(7.9 < site["epsilon"] <= 8 for site in results["privacy"].values())
    assert results["models"]["logistic"]["external"]["pooled"]["auroc"]["value"] > 0.7
    assert "differentially private" in (tmp_path / "run/report.html").read_text()
    site = tmp_path / "run/synthetic-data/synthetic-a"
    command("predict", tmp_path / "run/model", site, "--out", tmp_path / "scored.csv")
    scored = pd.read_csv(tmp_path / "scored.csv").merge(pd.read_csv(site / "samples.csv"))
    scored = scored[scored.model == "logistic"].dropna(subset="probability")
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


@pytest.mark.thorough
def test_cancerseek_at_epsilon_8(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    for module in (mechanism, regime):
        monkeypatch.setattr(module, "secret_generator", lambda: rng)
    sites = real_data("cohorts/cancerseek")
    homes = {
        site.name: SiteHome.create(tmp_path / "sites" / site.name, site.name, site)
        for site in sorted(sites.iterdir())
        if site.is_dir()
    }
    spec = spec_of(
        homes, Plan.model_validate({"models": ["oncofusion"], "privacy": {"epsilon": 8.0}})
    )
    approve_all(homes, spec)
    reported = conduct(homes, spec, restarting=False).models["oncofusion"].pooled["auroc"].value
    rows = pd.concat(
        pd.read_csv(home.study_folder(spec.id) / "predictions.csv").merge(
            pd.read_csv(sites / name / "samples.csv")
        )
        for name, home in homes.items()
    )
    exact = roc_auc_score(rows.cancer, rows.probability)
    assert exact >= 0.92  # one run: the benchmark gives the mean of five
    assert reported == pytest.approx(exact, abs=0.025)
