"""A study under differential privacy, where all that arrives is noised."""

from collections.abc import Callable

from oncofusion.models.predictor import Predictor
from oncofusion.preprocessing.recipe import Recipe
from oncofusion.privacy.accounting import epsilon_of
from oncofusion.protocol.exchanges.consent import Consent
from oncofusion.study.lineup import Lineup
from oncofusion_server.consortium import Consortium
from oncofusion_server.findings import FindingKind, Findings
from oncofusion_server.regimes.private.agree import agree_privately, note_other_units
from oncofusion_server.regimes.private.average import Averaged
from oncofusion_server.regimes.private.calibrate import calibrate_privately
from oncofusion_server.regimes.private.describe import Sites, describe_privately, survey_of
from oncofusion_server.regimes.private.evaluate import evaluate_privately
from oncofusion_server.regimes.private.train import train_privately
from oncofusion_server.stages.calibrate import Calibrated, ClassScores
from oncofusion_server.stages.describe import Survey
from oncofusion_server.stages.evaluated import Evaluated
from oncofusion_server.stages.train import Run


class PrivateRegime:
    def __init__(self, consortium: Consortium, findings: Findings) -> None:
        self._consortium = consortium
        self._spec = consortium.spec
        self._findings = findings
        self._sites: Sites = {}
        self._recipes: dict[str, Recipe] = {}
        self._trained: dict[str, Averaged] = {}
        self._scores: dict[str, ClassScores] = {}

    def describe(self, consents: dict[str, Consent]) -> Survey:
        self._findings.add(FindingKind.NOISED)
        self._sites = describe_privately(self._consortium, consents, self._findings)
        return survey_of(self._spec, self._sites)

    def agree_recipes(self) -> dict[str, Recipe]:
        self._recipes = agree_privately(self._spec, self._sites, self._findings)
        note_other_units(self._spec, self._sites, self._findings)
        return self._recipes

    def train(
        self, lineup: Lineup, recipes: dict[str, Recipe], on_round: Callable[[int, int], None]
    ) -> dict[str, Run]:
        self._trained = train_privately(
            self._consortium, lineup, recipes, self._sites, self._findings, on_round
        )
        return {name: Run(own.weights, [], None) for name, own in self._trained.items()}

    def calibrate(self, lineup: Lineup, runs: dict[str, Run]) -> dict[str, Calibrated]:
        found = calibrate_privately(
            self._consortium, lineup, self._recipes, self._trained, self._sites
        )
        self._scores = {name: own.scores for name, own in found.items()}
        return found

    def evaluate(self, lineup: Lineup, predictors: dict[str, Predictor]) -> Evaluated:
        return evaluate_privately(self._consortium, lineup, predictors, self._scores, self._sites)

    def spent(self, site: str) -> dict[str, float | None]:
        """At most: a site with nobody to train with spends less."""
        delta = self._spec.plan.required_privacy.delta
        return {"epsilon": epsilon_of(self._sites[site].budget.values(), delta), "delta": delta}
