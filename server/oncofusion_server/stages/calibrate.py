"""The training sites' out-of-fold scores, from which calibration and thresholds come."""

from typing import NamedTuple

from oncofusion.errors import OncoFusionError
from oncofusion.models.predictor import Predictor
from oncofusion.protocol.exchanges.calibrate import CALIBRATE, Calibrate
from oncofusion.record import Array
from oncofusion.security.secure_sum import ONE_COUNT
from oncofusion.stats import score_grid
from oncofusion.stats.calibration import Calibration, calibrate_on_grid
from oncofusion.stats.distribution import Distribution
from oncofusion.study.lineup import Lineup
from oncofusion_server.consortium import Consortium
from oncofusion_server.findings import FindingKind, Findings
from oncofusion_server.stages.train import Run, training_sums

_CONTROLS_FOR_99 = 100


class ClassScores(NamedTuple):
    cancers: Distribution
    controls: Distribution


def class_distributions(total: Array) -> ClassScores | None:
    """From a secure sum of counts. None if it lacks either."""
    controls, cancers = map(score_grid.distribution_of, (total / ONE_COUNT).reshape(2, -1))
    return ClassScores(cancers, controls) if cancers and controls else None


class Calibrated(NamedTuple):
    scores: ClassScores  # of the training patients
    calibration: Calibration


def predictors_of(runs: dict[str, Run], calibrated: dict[str, Calibrated]) -> dict[str, Predictor]:
    return {
        name: Predictor(
            weights=run.weights if run.merged is None else run.merged,
            calibration=calibrated[name].calibration,
            members_are_merged=run.merged is not None,
        )
        for name, run in runs.items()
    }


def calibrate_out_of_fold(
    consortium: Consortium, lineup: Lineup, runs: dict[str, Run], findings: Findings
) -> dict[str, Calibrated]:
    """By training."""
    weights = lineup.by_training_site({name: run.weights for name, run in runs.items()})
    requests = {site: Calibrate(weights=own) for site, own in weights.items()}
    sums = training_sums(lineup, dict.fromkeys(runs, 2 * score_grid.BINS))
    totals = consortium.add(CALIBRATE, requests, sums).sums
    target = consortium.spec.plan.evaluation.specificity
    found = {}
    for name, total in totals.items():
        if not (pooled := class_distributions(total)):
            raise OncoFusionError(
                f"The fold {lineup.trainings[name].fold.name!r} has too few cancers or controls to "
                "set thresholds."
            )
        if pooled.controls.total < _CONTROLS_FOR_99:
            findings.add(FindingKind.FEW_CONTROLS)
        found[name] = Calibrated(pooled, calibrate_on_grid(*pooled, target))
    return found
