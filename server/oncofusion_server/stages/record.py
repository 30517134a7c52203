"""What the results keep of each model's trainings."""

import timeit
from dataclasses import dataclass
from functools import partial

from oncofusion.models.build import build_model, tuned_settings
from oncofusion.models.predictor import Predictor
from oncofusion.models.protocol import Model
from oncofusion.preprocessing.recipe import Recipe
from oncofusion.record import digest_of
from oncofusion.stats.roc import area_under_roc
from oncofusion.study.folds import FINAL
from oncofusion.study.lineup import Lineup
from oncofusion.study.plan import Plan
from oncofusion_server.results import ModelResults, TrainingRecord
from oncofusion_server.stages.calibrate import Calibrated
from oncofusion_server.stages.evaluated import Evaluated
from oncofusion_server.stages.train import Run

_TOP_MARKERS = 20
_TIMED_SAMPLES = 500


@dataclass(frozen=True)
class Trained:
    """All that training has produced. Dictionaries are by training, but the recipes by fold."""

    plan: Plan
    lineup: Lineup
    recipes: dict[str, Recipe]
    runs: dict[str, Run]
    calibrated: dict[str, Calibrated]
    predictors: dict[str, Predictor]
    evaluated: Evaluated

    def final_predictors(self) -> dict[str, Predictor]:
        """By model."""
        return {
            training.model: self.predictors[name]
            for name, training in self.lineup.trainings.items()
            if training.fold.name == FINAL
        }

    def model_results(self) -> dict[str, ModelResults]:
        return {
            model: ModelResults(
                **dict(self.evaluated.internal[model]),
                external=self.evaluated.external.get(model),
                trainings=[
                    self._training_record(name)
                    for name, training in self.lineup.trainings.items()
                    if training.model == model
                ],
                top_markers=self._final_model(model).ranking(predictor.weights)[:_TOP_MARKERS],
            )
            for model, predictor in self.final_predictors().items()
        }

    def scoring_microseconds(self) -> dict[str, float]:
        """Per sample, on made-up inputs at the coordinator, if the plan asks."""
        inputs = self.recipes[FINAL].blank_inputs(_TIMED_SAMPLES)
        predictors = self.final_predictors()
        times: dict[str, float] = {}
        for model in self.plan.models if self.plan.evaluation.robustness else ():
            score = partial(self._final_model(model).score, predictors[model].weights, inputs)
            seconds = min(timeit.repeat(score, number=1, repeat=2))
            times[model] = round(seconds * 1e6 / _TIMED_SAMPLES, 1)
        return times

    def _final_model(self, model: str) -> Model:
        return build_model(model, self.plan, self.recipes[FINAL])

    def _training_record(self, name: str) -> TrainingRecord:
        training = self.lineup.trainings[name]
        fold = training.fold
        predictor = self.predictors[name]
        holds_out_sites = fold.held_cv_fold is None and fold.name != FINAL
        return TrainingRecord(
            held_out_sites=list(fold.test_sites) if holds_out_sites else [],
            held_out_part=None if fold.held_cv_fold is None else fold.held_cv_fold + 1,
            losses=self.runs[name].losses,
            out_of_fold_auroc=area_under_roc(*self.calibrated[name].scores),
            calibration=predictor.calibration,
            weights_sha256=digest_of(predictor.weights).hex(),
            tuned=tuned_settings(training.model, self.plan, predictor.weights),
        )
