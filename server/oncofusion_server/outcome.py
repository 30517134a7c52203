"""A study's results, its model and its report."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

from oncofusion import __version__
from oncofusion.models.folder import Card, ReleasedModel, save_model
from oncofusion.preprocessing.recipe import Recipe
from oncofusion.protocol.exchanges.consent import Consent
from oncofusion.stats.metrics import Analysis
from oncofusion.study.folds import FINAL
from oncofusion.study.provenance import TrainedOn
from oncofusion.study.spec import StudySpec
from oncofusion_server.findings import Findings
from oncofusion_server.pseudonyms import under_pseudonyms
from oncofusion_server.regimes.protocol import Regime
from oncofusion_server.report.text import headline, in_screening
from oncofusion_server.results import TIMINGS_FILE, ModelResults, Results, Timings
from oncofusion_server.stages.describe import Survey
from oncofusion_server.stages.doubts import note_doubts
from oncofusion_server.stages.record import Trained
lazy from oncofusion_server.report.page import write_report

_LIBRARIES = ("flwr", "torch", "numpy", "scikit-learn")


@dataclass(frozen=True)
class Outcome:
    results: Results
    model: ReleasedModel | None = None  # None unless the study trained
    recipes: dict[str, Recipe] = field(default_factory=dict)  # by fold
    # By model. They stay out of the results, which the same seed must give again.
    scoring_microseconds: dict[str, float] = field(default_factory=dict)

    def save(self, folder: Path, genes: Mapping[str, str] = {}) -> None:

        folder.mkdir(parents=True, exist_ok=True)
        if self.model:
            save_model(self.model, folder / "model")
        (folder / "results.json").write_text(self.results.model_dump_json(indent=1), "utf-8")
        if self.scoring_microseconds:
            Timings(scoring_microseconds=self.scoring_microseconds).save(folder / TIMINGS_FILE)
        write_report(self.results, folder, genes)


@dataclass(frozen=True)
class Conclusion:
    """Makes the outcome of a study, whichever way it ends."""

    spec: StudySpec
    regime: Regime
    consents: dict[str, Consent]
    survey: Survey
    findings: Findings
    synthetic: bool

    def of_describing(self) -> Outcome:
        return Outcome(self._results({}))

    def of_validating(
        self, models: dict[str, ModelResults], training_sites: list[str] | None
    ) -> Outcome:
        return Outcome(self._results(models, training_sites))

    def of_training(self, trained: Trained) -> Outcome:
        results = self._results(trained.model_results())
        model = self._released_model(results, trained)
        return Outcome(results, model, trained.recipes, trained.scoring_microseconds())

    def _results(
        self, models: dict[str, ModelResults], training_sites: list[str] | None = None
    ) -> Results:
        note_doubts(self.spec.plan, self.survey, models, self.findings)
        results = Results(
            oncofusion_version=__version__,
            library_versions={name: version(name) for name in _LIBRARIES},
            synthetic=self.synthetic,
            plan=self.spec.plan,
            sites=self.survey.counts,
            coverage=self.survey.coverage,
            confounding=self.survey.confounding,
            models=models,
            findings=self.findings.listed(),
            training_sites=training_sites,
            privacy={site: self.regime.spent(site) for site in self.spec.sites},
        )
        names = {site: consent.pseudonym or site for site, consent in self.consents.items()}
        return under_pseudonyms(results, names)

    def _released_model(self, results: Results, trained: Trained) -> ReleasedModel:
        plan = results.plan
        recipe = trained.recipes[FINAL]
        predictors = trained.final_predictors()
        card = Card(
            findings=[headline(results), in_screening(results)],
            doubts=[finding.message for finding in results.findings if finding.is_doubt],
            dilution=results.models[plan.models[0]].scenarios_of(Analysis.DILUTION),
        )
        trained_on = TrainedOn.unmarked(recipe).changed(
            sites=[site for site in results.sites if site not in plan.external_sites],
            study=self.spec.mark,
            cohort_marks=trained.evaluated.cohort_marks,
        )
        return ReleasedModel(
            plan=plan,
            recipe=recipe,
            predictors={name: predictors[name] for name in plan.models},
            synthetic=results.synthetic,
            card=card,
            trained_on=trained_on,
        )
