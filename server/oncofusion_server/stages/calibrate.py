"""The training sites' out-of-fold scores, from which calibration and thresholds come."""

from oncofusion.errors import OncoFusionError
from oncofusion.protocol.requests import Calibrate
from oncofusion.record import Array
from oncofusion.security.secure_sum import ONE_COUNT
from oncofusion.stats import score_grid
from oncofusion.stats.distribution import Distribution
from oncofusion.study.spec import StudySpec
from oncofusion_server.consortium import Consortium
from oncofusion_server.findings import Findings
from oncofusion_server.stages.train import Run

_CONTROLS_FOR_99 = 100


def class_distributions(total: Array) -> tuple[Distribution, Distribution] | None:
    """Cancers and controls, from a secure sum of counts. None if it lacks either."""
    controls, cancers = map(score_grid.distribution_of, (total / ONE_COUNT).reshape(2, -1))
    return (cancers, controls) if cancers and controls else None


def calibration_requests(spec: StudySpec, runs: dict[str, Run]) -> dict[str, Calibrate]:
    weights = spec.by_training_site({name: run.weights for name, run in runs.items()})
    return {site: Calibrate(weights=own) for site, own in weights.items()}


def out_of_fold_scores(
    consortium: Consortium, runs: dict[str, Run], findings: Findings
) -> dict[str, tuple[Distribution, Distribution]]:
    """Cancers and controls, for each training."""
    spec = consortium.spec
    sizes = dict.fromkeys(runs, 2 * score_grid.BINS)
    totals, _ = consortium.add(calibration_requests(spec, runs), sizes)
    scores = {}
    for name, total in totals.items():
        if not (pooled := class_distributions(total)):
            raise OncoFusionError(
                f"The fold {spec.trainings[name].fold.name!r} has too few cancers or controls to "
                "set thresholds."
            )
        if pooled[1].total < _CONTROLS_FOR_99:
            findings.add("few_controls")
        scores[name] = pooled
    return scores
