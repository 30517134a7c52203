"""A study from top to bottom."""

from collections.abc import Callable
from functools import partial
from typing import Protocol

from oncofusion.models.folder import ReleasedModel
from oncofusion.study.plan import RegimeName
from oncofusion_server.consortium import Consortium
from oncofusion_server.findings import Findings
from oncofusion_server.home.studies import APPROVAL
from oncofusion_server.outcome import Conclusion, Outcome
from oncofusion_server.regimes.exact.regime import ExactRegime
from oncofusion_server.regimes.private.regime import PrivateRegime
from oncofusion_server.regimes.protocol import Regime
from oncofusion_server.stages.calibrate import predictors_of
from oncofusion_server.stages.prepare import prepare
from oncofusion_server.stages.propose import propose
from oncofusion_server.stages.record import Trained
from oncofusion_server.stages.validate import sites_that_trained, validate

_REGIMES: dict[RegimeName, Callable[[Consortium, Findings], Regime]] = {
    RegimeName.EXACT: ExactRegime,
    RegimeName.PRIVATE: PrivateRegime,
}


class Watcher(Protocol):
    def __call__(self, stage: str, done: int = 0, rounds: int = 0) -> None: ...


def run_study(
    consortium: Consortium,
    watch: Watcher,
    synthetic: bool = False,
    given: ReleasedModel | None = None,
) -> Outcome:
    """With a `given` model, nothing is trained: the sites only test it."""
    spec = consortium.spec
    findings = Findings()
    regime = _REGIMES[spec.plan.regime](consortium, findings)

    watch(APPROVAL)
    consents = propose(consortium)
    watch("agreeing the preprocessing")
    survey = regime.describe(consents)
    conclusion = Conclusion(spec, regime, consents, survey, findings, synthetic)
    if spec.plan.describe_only:
        return conclusion.of_describing()
    if given:
        training_sites = sites_that_trained(spec, survey, findings)
        models = validate(consortium, regime, given, survey, findings)
        return conclusion.of_validating(models, training_sites)

    recipes = regime.agree_recipes()
    lineup = prepare(consortium, recipes, survey, findings)
    runs = regime.train(lineup, recipes, partial(watch, "training"))
    watch("calibrating")
    calibrated = regime.calibrate(lineup, runs)
    predictors = predictors_of(runs, calibrated)
    watch("evaluating")
    evaluated = regime.evaluate(lineup, predictors)
    trained = Trained(spec.plan, lineup, recipes, runs, calibrated, predictors, evaluated)
    return conclusion.of_training(trained)
