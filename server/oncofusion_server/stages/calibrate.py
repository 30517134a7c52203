"""Turn trained weights into predictors, with the training sites' out-of-fold scores."""

from collections.abc import Iterable

from oncofusion.errors import OncoFusionError
from oncofusion.messages.replies import ClassScores, OutOfFold
from oncofusion.messages.requests import Calibrate
from oncofusion.models.predictor import Predictor
from oncofusion.stats.calibration import calibrate
from oncofusion.stats.distribution import Distribution
from oncofusion.stats.roc import area_under_roc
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


def calibrate_runs(
    consortium: Consortium, runs: dict[str, Run], findings: Findings
) -> tuple[dict[str, Predictor], dict[str, float]]:
    """Each training's predictor, and its out-of-fold AUROC."""
    spec = consortium.spec
    weights = spec.by_training_site({name: run.best_weights for name, run in runs.items()})
    requests = {site: Calibrate(weights=own) for site, own in weights.items()}
    replies = consortium.ask(
        requests, OutOfFold, lambda site, reply: set(reply.scores) == set(weights[site])
    ).values()
    predictors, aurocs = {}, {}
    for name, run in runs.items():
        pooled = pool_scores(reply.scores[name] for reply in replies if name in reply.scores)
        if pooled is None:
            raise OncoFusionError(
                f"The fold {spec.trainings[name].fold.name!r} has too few cancers or controls to "
                "set thresholds."
            )
        if pooled[1].total < _CONTROLS_FOR_99:
            findings.add("few_controls")
        predictors[name] = Predictor(weights=run.best_weights, calibration=calibrate(*pooled))
        aurocs[name] = area_under_roc(*pooled)
    return predictors, aurocs
