"""A study from top to bottom."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Protocol

from oncofusion import __version__
from oncofusion.errors import OncoFusionError, some
from oncofusion.models import GROW_TREES, SUM_BY_CLASS
from oncofusion.models.folder import Card, ReleasedModel, save_model
from oncofusion.models.predictor import Predictor
from oncofusion.preprocessing.recipe import Recipe
from oncofusion.privacy.budget import spent_epsilon
from oncofusion.stats.calibration import calibrate_on_grid
from oncofusion.stats.roc import area_under_roc
from oncofusion.study.folds import FINAL
from oncofusion.study.plan import Plan
from oncofusion.study.provenance import TrainedOn
from oncofusion.study.spec import StudySpec
from oncofusion_server.consortium import Consortium
from oncofusion_server.findings import DOUBTS, Findings
from oncofusion_server.home.studies import APPROVAL
from oncofusion_server.pseudonyms import under_pseudonyms
from oncofusion_server.regimes.private.agree import agree_privately
from oncofusion_server.regimes.private.calibrate import private_scores
from oncofusion_server.regimes.private.evaluate import evaluate_privately
from oncofusion_server.report.text import headline, in_screening
from oncofusion_server.results import ModelResults, Results
from oncofusion_server.stages.agree import Agreement, adopt, agree_recipes
from oncofusion_server.stages.calibrate import out_of_fold_scores
from oncofusion_server.stages.describe import require_same_scales
from oncofusion_server.stages.evaluate import evaluate
from oncofusion_server.stages.propose import propose
from oncofusion_server.stages.record import scoring_microseconds, top_markers, training_record
from oncofusion_server.stages.train import train

_BUILT_IN_SUBGROUPS = {"sex", "age", "allele_fraction", "coverage"}


class Watcher(Protocol):
    def __call__(self, stage: str, done: int = 0, rounds: int = 0) -> None: ...


@dataclass(frozen=True)
class Outcome:
    results: Results
    model: ReleasedModel | None  # None unless the study trained
    recipes: dict[str, Recipe]  # by fold

    def save(self, folder: Path, genes: Mapping[str, str] = {}) -> None:
        from oncofusion_server.report.page import write_report  # Matplotlib is slow to import

        folder.mkdir(parents=True, exist_ok=True)
        if self.model:
            save_model(self.model, folder / "model")
        (folder / "results.json").write_text(self.results.model_dump_json(indent=1), "utf-8")
        write_report(self.results, folder, genes)


def run_study(
    consortium: Consortium,
    watch: Watcher,
    synthetic: bool = False,
    given: ReleasedModel | None = None,
) -> Outcome:
    """With a `given` model, nothing is trained: the sites only test it."""
    spec, plan, findings = consortium.spec, consortium.spec.plan, Findings()
    watch(APPROVAL)
    consents = propose(consortium)
    watch("agreeing the preprocessing")
    agreed = (agree_privately if plan.privacy else agree_recipes)(consortium, consents, findings)
    models: dict[str, ModelResults] = {}
    released: dict[str, Predictor] = {}
    marks: list[str] = []
    training_sites = None
    if given:
        training_sites = _sites_that_trained(spec, agreed, findings)
        models = _validate(consortium, given, agreed, findings)
    elif not plan.describe_only:
        models, released, marks = _train_and_evaluate(consortium, agreed, watch, findings)
    _note_doubts(plan, agreed, models, findings)
    results = Results(
        oncofusion_version=__version__,
        library_versions={
            name: version(name) for name in ("flwr", "torch", "numpy", "scikit-learn")
        },
        synthetic=synthetic,
        plan=plan,
        sites=agreed.counts_by_site,
        coverage=agreed.coverage,
        confounding=agreed.confounding,
        models=models,
        findings=findings.listed(),
        training_sites=training_sites,
        privacy={site: _spent(spec, site) for site in spec.sites},
    )
    results = under_pseudonyms(
        results, {site: consents[site].pseudonym or site for site in consents}
    )
    if not released:
        return Outcome(results, None, agreed.recipes)
    model = _release(results, agreed.recipes[FINAL], released, spec.mark, marks)
    return Outcome(results, model, agreed.recipes)


def _release(
    results: Results, recipe: Recipe, predictors: dict[str, Predictor], study: str, marks: list[str]
) -> ReleasedModel:
    sites = [site for site in results.sites if site not in results.plan.external_sites]
    trained_on = TrainedOn.unmarked(recipe).model_copy(
        update={"sites": sites, "study": study, "cohort_marks": marks}
    )
    first = next(iter(results.models.values()))
    card = Card(
        findings=[headline(results), in_screening(results)],
        doubts=[finding.message for finding in results.findings if finding.kind in DOUBTS],
        dilution={
            name.removeprefix("dilution/"): area
            for name, area in first.scenarios.items()
            if name.startswith("dilution/")
        },
    )
    return ReleasedModel(
        plan=results.plan,
        recipe=recipe,
        predictors=predictors,
        synthetic=results.synthetic,
        card=card,
        trained_on=trained_on,
    )


def _sites_that_trained(spec: StudySpec, agreed: Agreement, findings: Findings) -> list[str] | None:
    """Those that the coordinator knows of, and those that recognise their data in the model."""
    if not (spec.given and spec.given.trained_on):
        return None
    recognised = {name for name, site in agreed.sites.items() if site.trained_given_model}
    sites = sorted(recognised | (set(spec.given.training_sites) & set(spec.sites)))
    if sites and "training_sites" not in spec.plan.acknowledge:
        raise OncoFusionError(
            f"This model was fitted on patients of {some(sites)}, so a test there would be too "
            "good. Its own report has the held-out figures. Test it without them, or start again "
            "with --with-training-sites."
        )
    if sites:
        findings.add("training_sites", sites=sites)
    return sites


def _validate(
    consortium: Consortium, given: ReleasedModel, agreed: Agreement, findings: Findings
) -> dict[str, ModelResults]:
    adopt(consortium, {FINAL: given.recipe}, agreed.sites, findings)
    for site, description in agreed.sites.items():
        require_same_scales(site, description, given.recipe)
    trainings = consortium.spec.trainings
    predictors = {name: given.predictors[item.model] for name, item in trainings.items()}
    external = evaluate(consortium, predictors, agreed.counts_by_site).external
    return {
        name: ModelResults(**dict(own), external=None, trainings=[])
        for name, own in external.items()
    }


def _train_and_evaluate(
    consortium: Consortium, agreed: Agreement, watch: Watcher, findings: Findings
) -> tuple[dict[str, ModelResults], dict[str, Predictor], list[str]]:
    spec, plan, recipes = consortium.spec, consortium.spec.plan, agreed.recipes
    runs = train(consortium, recipes, partial(watch, "training"))
    watch("calibrating")
    scores = (
        private_scores(consortium, runs)
        if plan.privacy
        else out_of_fold_scores(consortium, runs, findings)
    )
    predictors = {
        name: Predictor(weights=run.weights, calibration=calibrate_on_grid(*scores[name]))
        for name, run in runs.items()
    }
    watch("evaluating")
    evaluated = (
        evaluate_privately(consortium, predictors, scores)
        if plan.privacy
        else evaluate(consortium, predictors, agreed.counts_by_site)
    )
    models, released = {}, {}
    for model in spec.models:
        folds = {name: item.fold for name, item in spec.trainings.items() if item.model == model}
        released[model] = next(predictors[name] for name in folds if folds[name].name == FINAL)
        final = (model, plan, recipes[FINAL], released[model])
        models[model] = ModelResults(
            **dict(evaluated.internal[model]),
            external=evaluated.external.get(model),
            trainings=[
                training_record(
                    model,
                    plan,
                    fold,
                    predictors[name],
                    runs[name].losses,
                    area_under_roc(*scores[name]),
                )
                for name, fold in folds.items()
            ],
            top_markers=top_markers(*final),
            scoring_microseconds=scoring_microseconds(*final)
            if plan.evaluation.robustness
            else None,
        )
    return models, {model: released[model] for model in plan.models}, evaluated.cohort_marks


def _spent(spec: StudySpec, site: str) -> dict[str, float | None]:
    if privacy := spec.plan.privacy:
        return {"epsilon": spent_epsilon(spec, site), "delta": privacy.delta}
    return {"epsilon": None, "delta": None}


def _note_doubts(
    plan: Plan, agreed: Agreement, models: dict[str, ModelResults], findings: Findings
) -> None:
    if plan.privacy:
        findings.add("noised")
    for name, area in agreed.confounding.items():
        if area >= 0.6:
            findings.add(
                "confounding", f"{name.capitalize()} alone has an AUROC of about {area:.2f}"
            )
    for site, cohort_counts in agreed.counts_by_site.items():
        if not (cohort_counts.cancers and cohort_counts.controls):
            findings.add("one_class_site", sites=[site])
            findings.add(
                "one_class_trees", markers=set(plan.models) & set(GROW_TREES), sites=[site]
            )
        if None in cohort_counts.classes:
            by_class = set(plan.models) & set(SUM_BY_CLASS)
            findings.add("withheld_untrained", markers=by_class, sites=[site])
    for model in (models[name] for name in plan.models[:1] if name in models):
        for site, metrics in (
            model.sites | (model.external.sites if model.external else {})
        ).items():
            if (specificity := metrics["specificity_99"]) and specificity.high < 0.98:
                findings.add("missed_specificity", plan.models[0], sites=[site])
            if (auroc := metrics["auroc"]) and auroc.high < 0.5:
                findings.add("below_chance", sites=[site])
        named = {metric.split("/")[1] for metric in model.pooled if "/" in metric}
        findings.add(
            "no_subgroup", markers=set(plan.evaluation.subgroups) - named - _BUILT_IN_SUBGROUPS
        )
