"""The training sites' out-of-fold scores, from which calibration and thresholds come."""

from collections.abc import Iterable

from oncofusion.errors import OncoFusionError
from oncofusion.messages.replies import ClassScores, OutOfFold
from oncofusion.messages.requests import Calibrate
from oncofusion.spec import StudySpec
from oncofusion.stats.distribution import Distribution
from oncofusion_server.consortium import Consortium
from oncofusion_server.findings import Findings
from oncofusion_server.stages.train import Run

_CONTROLS_FOR_99 = 100


def pool_scores(parts: Iterable[ClassScores]) -> tuple[Distribution, Distribution] | None:
    """Cancers and controls over all sites. None if either class is withheld everywhere."""
    parts = list(parts)
    cancers = [part.cancers.spread() for part in parts if part.cancers]
    controls = [part.controls.spread() for part in parts if part.controls]
    if not (cancers and controls):
        return None
    return Distribution.pool(cancers), Distribution.pool(controls)


def calibration_requests(spec: StudySpec, runs: dict[str, Run]) -> dict[str, Calibrate]:
    weights = spec.by_training_site({name: run.weights for name, run in runs.items()})
    return {site: Calibrate(weights=own) for site, own in weights.items()}


def out_of_fold_scores(
    consortium: Consortium, runs: dict[str, Run], findings: Findings
) -> dict[str, tuple[Distribution, Distribution]]:
    """Cancers and controls, for each training."""
    requests = calibration_requests(consortium.spec, runs)
    replies = consortium.ask(
        requests, OutOfFold, lambda site, reply: set(reply.scores) == set(requests[site].weights)
    ).values()
    scores = {}
    for name in runs:
        pooled = pool_scores(reply.scores[name] for reply in replies if name in reply.scores)
        if pooled is None:
            raise OncoFusionError(
                f"The fold {consortium.spec.trainings[name].fold.name!r} has too few cancers or "
                "controls to set thresholds."
            )
        if pooled[1].total < _CONTROLS_FOR_99:
            findings.add("few_controls")
        scores[name] = pooled
    return scores
