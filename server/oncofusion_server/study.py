"""A study from top to bottom."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from oncofusion import __version__
from oncofusion.folds import FINAL, Fold
from oncofusion.models.folder import ReleasedModel, save_model
from oncofusion.models.predictor import Predictor
from oncofusion_server.consortium import Consortium
from oncofusion_server.findings import Findings
from oncofusion_server.home.studies import APPROVAL
from oncofusion_server.pseudonyms import under_pseudonyms
from oncofusion_server.results import ModelResults, Results, TrainingRecord
from oncofusion_server.stages.agree import agree_recipes
from oncofusion_server.stages.calibrate import calibrate_runs
from oncofusion_server.stages.describe import describe_sites
from oncofusion_server.stages.evaluate import evaluate
from oncofusion_server.stages.propose import propose
from oncofusion_server.stages.train import Run, train

Watcher = Callable[[str, int], None]  # the stage, and the rounds done


@dataclass(frozen=True)
class Outcome:
    results: Results
    model: ReleasedModel

    def save(self, folder: Path) -> None:
        from oncofusion_server.report.page import render_report  # Matplotlib is slow to import

        save_model(self.model, folder / "model")
        (folder / "results.json").write_text(self.results.model_dump_json(indent=1), "utf-8")
        (folder / "report.html").write_text(render_report(self.results), "utf-8")


def run_study(consortium: Consortium, watch: Watcher, synthetic: bool = False) -> Outcome:
    spec, findings = consortium.spec, Findings()
    watch(APPROVAL, 0)
    consents = propose(consortium)
    watch("describing the sites", 0)
    descriptions = describe_sites(consortium, consents, findings)
    watch("agreeing the preprocessing", 0)
    recipes = agree_recipes(consortium, descriptions, findings)
    runs = train(consortium, recipes, lambda done: watch("training", done))
    watch("calibrating", spec.plan.training.rounds)
    predictors, inner_aurocs = calibrate_runs(consortium, runs, findings)
    watch("evaluating", spec.plan.training.rounds)
    internal, external = evaluate(consortium, predictors)

    models, released = {}, {}
    for model in spec.plan.models:
        folds = {name: item.fold for name, item in spec.trainings.items() if item.model == model}
        records = [
            _record(fold, runs[name], predictors[name], inner_aurocs[name])
            for name, fold in folds.items()
        ]
        models[model] = ModelResults(
            **dict(internal[model]), external=external.get(model), trainings=records
        )
        released[model] = next(predictors[name] for name in folds if folds[name].name == FINAL)
        _note_missed_specificity(model, models[model], findings)
    results = Results(
        oncofusion_version=__version__,
        synthetic=synthetic,
        plan=spec.plan,
        sites={name: site.census for name, site in descriptions.items()},
        models=models,
        findings=findings.listed(),
        privacy={site: {"epsilon": None} for site in descriptions},
    )
    results = under_pseudonyms(
        results, {site: consents[site].pseudonym or site for site in consents}
    )
    model_folder = ReleasedModel(
        plan=results.plan, recipe=recipes[FINAL], predictors=released, synthetic=synthetic
    )
    return Outcome(results, model_folder)


def _record(fold: Fold, run: Run, predictor: Predictor, inner_auroc: float) -> TrainingRecord:
    holds_out_site = fold.held_part is None and fold.name != FINAL
    return TrainingRecord(
        held_out_site=fold.test_sites[0] if holds_out_site else None,
        held_out_part=None if fold.held_part is None else fold.held_part + 1,
        losses=run.losses,
        best_round=run.best_round,
        out_of_fold_auroc=inner_auroc,
        calibration=predictor.calibration,
        weights_sha256=hashlib.sha256(predictor.weights.data).hexdigest(),
    )


def _note_missed_specificity(name: str, model: ModelResults, findings: Findings) -> None:
    sites = model.sites | (model.external.sites if model.external else {})
    for site, metrics in sites.items():
        if (specificity := metrics["specificity_99"]) and specificity.high < 0.98:
            findings.add("missed_specificity", name, sites=[site])
