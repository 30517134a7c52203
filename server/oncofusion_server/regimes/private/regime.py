"""A study under differential privacy, where all that arrives is noised."""

from oncofusion.models.predictor import Predictor
from oncofusion.preprocessing.recipe import Recipe
from oncofusion.privacy.budget import spent_epsilon
from oncofusion.protocol.exchanges.consent import Consent
from oncofusion.study.lineup import Lineup
from oncofusion_server.consortium import Consortium
from oncofusion_server.findings import FindingKind, Findings
from oncofusion_server.regimes.private.agree import (
    Sites,
    agree_privately,
    describe_privately,
    survey_of,
)
from oncofusion_server.regimes.private.calibrate import private_scores
from oncofusion_server.regimes.private.evaluate import evaluate_privately
from oncofusion_server.stages.calibrate import ClassScores
from oncofusion_server.stages.describe import Survey
from oncofusion_server.stages.evaluated import Evaluated
from oncofusion_server.stages.train import Run


class PrivateRegime:
    def __init__(self, consortium: Consortium, findings: Findings) -> None:
        self._consortium = consortium
        self._spec = consortium.spec
        self._findings = findings
        self._sites: Sites = {}
        self._scores: dict[str, ClassScores] = {}

    def describe(self, consents: dict[str, Consent]) -> Survey:
        self._findings.add(FindingKind.NOISED)
        self._sites = describe_privately(self._consortium, consents, self._findings)
        return survey_of(self._spec, self._sites)

    def agree_recipes(self) -> dict[str, Recipe]:
        return agree_privately(self._spec, self._sites, self._findings)

    def training_scores(self, lineup: Lineup, runs: dict[str, Run]) -> dict[str, ClassScores]:
        self._scores = private_scores(self._consortium, lineup, runs)
        return self._scores

    def evaluate(self, lineup: Lineup, predictors: dict[str, Predictor]) -> Evaluated:
        return evaluate_privately(self._consortium, lineup, predictors, self._scores)

    def spent(self, site: str) -> dict[str, float | None]:
        delta = self._spec.plan.required_privacy.delta
        return {"epsilon": spent_epsilon(self._spec, site), "delta": delta}
