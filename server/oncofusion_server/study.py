"""A study from top to bottom."""

import hashlib
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

from oncofusion import __version__
from oncofusion.folds import FINAL, Fold
from oncofusion.models.folder import ReleasedModel, save_model
from oncofusion.models.predictor import Predictor
from oncofusion.privacy.budget import spent_epsilon
from oncofusion.spec import StudySpec
from oncofusion.stats.calibration import calibrate
from oncofusion.stats.roc import area_under_roc
from oncofusion_server.consortium import Consortium
from oncofusion_server.findings import Findings
from oncofusion_server.home.studies import APPROVAL
from oncofusion_server.private.agree import agree_privately
from oncofusion_server.private.calibrate import private_scores
from oncofusion_server.private.evaluate import evaluate_privately
from oncofusion_server.pseudonyms import under_pseudonyms
from oncofusion_server.results import ModelResults, Results, TrainingRecord
from oncofusion_server.stages.agree import agree_recipes
from oncofusion_server.stages.calibrate import out_of_fold_scores
from oncofusion_server.stages.evaluate import evaluate
from oncofusion_server.stages.propose import propose
from oncofusion_server.stages.train import Run, train


class Watcher(Protocol):
    def __call__(self, stage: str, done: int = 0, rounds: int = 0) -> None: ...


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
    private = spec.plan.privacy is not None
    watch(APPROVAL)
    consents = propose(consortium)
    watch("agreeing the preprocessing")
    agreed = (agree_privately if private else agree_recipes)(consortium, consents, findings)
    censuses, recipes = agreed.censuses, agreed.recipes
    runs = train(consortium, recipes, partial(watch, "training"))
    watch("calibrating")
    scores = (
        private_scores(consortium, runs)
        if private
        else out_of_fold_scores(consortium, runs, findings)
    )
    predictors = {
        name: Predictor(weights=run.weights, calibration=calibrate(*scores[name]))
        for name, run in runs.items()
    }
    watch("evaluating")
    internal, external = (
        evaluate_privately(consortium, predictors, scores)
        if private
        else evaluate(consortium, predictors)
    )

    models, released = {}, {}
    for model in spec.plan.models:
        folds = {name: item.fold for name, item in spec.trainings.items() if item.model == model}
        records = [
            _record(fold, runs[name], predictors[name], area_under_roc(*scores[name]))
            for name, fold in folds.items()
        ]
        models[model] = ModelResults(
            **dict(internal[model]), external=external.get(model), trainings=records
        )
        released[model] = next(predictors[name] for name in folds if folds[name].name == FINAL)
        _note_missed_specificity(model, models[model], findings)
    for site, census in censuses.items():
        if not (census.cancers and census.controls):
            findings.add("one_class_site", sites=[site])
    for name, area in agreed.confounding.items():
        if area >= 0.6:
            findings.add(
                "confounding", f"{name.capitalize()} alone has an AUROC of about {area:.2f}"
            )
    if private:
        findings.add("noised")
    results = Results(
        oncofusion_version=__version__,
        synthetic=synthetic,
        plan=spec.plan,
        sites=censuses,
        confounding=agreed.confounding,
        models=models,
        findings=findings.listed(),
        privacy={site: _spent(spec, site) for site in spec.sites},
    )
    results = under_pseudonyms(
        results, {site: consents[site].pseudonym or site for site in consents}
    )
    model_folder = ReleasedModel(
        plan=results.plan, recipe=recipes[FINAL], predictors=released, synthetic=synthetic
    )
    return Outcome(results, model_folder)


def _spent(spec: StudySpec, site: str) -> dict[str, float | None]:
    if privacy := spec.plan.privacy:
        return {"epsilon": spent_epsilon(spec, site), "delta": privacy.delta}
    return {"epsilon": None, "delta": None}


def _record(fold: Fold, run: Run, predictor: Predictor, inner_auroc: float) -> TrainingRecord:
    holds_out_site = fold.held_part is None and fold.name != FINAL
    return TrainingRecord(
        held_out_site=fold.test_sites[0] if holds_out_site else None,
        held_out_part=None if fold.held_part is None else fold.held_part + 1,
        losses=run.losses,
        out_of_fold_auroc=inner_auroc,
        calibration=predictor.calibration,
        weights_sha256=hashlib.sha256(predictor.weights.data).hexdigest(),
    )


def _note_missed_specificity(name: str, model: ModelResults, findings: Findings) -> None:
    sites = model.sites | (model.external.sites if model.external else {})
    for site, metrics in sites.items():
        if (specificity := metrics["specificity_99"]) and specificity.high < 0.98:
            findings.add("missed_specificity", name, sites=[site])
