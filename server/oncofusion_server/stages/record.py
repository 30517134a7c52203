"""What the results keep of each model's trainings."""

import hashlib
import timeit

from oncofusion.models.build import build_model
from oncofusion.models.predictor import Predictor
from oncofusion.preprocessing.recipe import Recipe
from oncofusion.study.folds import FINAL, Fold
from oncofusion.study.plan import Plan
from oncofusion_server.results import TrainingRecord

_TOP_MARKERS, _TIMED_SAMPLES = 20, 500


def training_record(
    model: str,
    plan: Plan,
    fold: Fold,
    predictor: Predictor,
    losses: list[float],
    inner_auroc: float,
) -> TrainingRecord:
    grid = plan.tuning.candidates()
    tuned = model.partition(":")[0] == "oncofusion" and len(grid) > 1
    return TrainingRecord(
        held_out_sites=[*fold.test_sites]
        if fold.held_cv_fold is None and fold.name != FINAL
        else [],
        held_out_part=None if fold.held_cv_fold is None else fold.held_cv_fold + 1,
        losses=losses,
        out_of_fold_auroc=inner_auroc,
        calibration=predictor.calibration,
        weights_sha256=hashlib.sha256(predictor.weights.data).hexdigest(),
        tuned=grid[int(predictor.weights[0])] if tuned else {},
    )


def top_markers(model: str, plan: Plan, recipe: Recipe, predictor: Predictor) -> list[str]:
    return build_model(model, plan, recipe).ranking(predictor.weights)[:_TOP_MARKERS]


def scoring_microseconds(model: str, plan: Plan, recipe: Recipe, predictor: Predictor) -> float:
    """Per sample, on made-up inputs at the coordinator."""
    built, inputs = build_model(model, plan, recipe), recipe.blank_inputs(_TIMED_SAMPLES)
    seconds = min(timeit.repeat(lambda: built.score(predictor.weights, inputs), number=1, repeat=2))
    return round(seconds * 1e6 / _TIMED_SAMPLES, 1)
