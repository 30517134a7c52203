"""What a study needs of its regime. Its methods are called once each, in this order."""

from collections.abc import Callable
from typing import Protocol

from oncofusion.models.predictor import Predictor
from oncofusion.preprocessing.recipe import Recipe
from oncofusion.protocol.exchanges.consent import Consent
from oncofusion.study.lineup import Lineup
from oncofusion_server.stages.calibrate import Calibrated
from oncofusion_server.stages.describe import Survey
from oncofusion_server.stages.evaluated import Evaluated
from oncofusion_server.stages.train import Run


class Regime(Protocol):
    def describe(self, consents: dict[str, Consent]) -> Survey:
        """Learn what each site holds, and stop a study that cannot work."""

    def agree_recipes(self) -> dict[str, Recipe]:
        """Each fold's preprocessing, from its training sites alone."""

    def train(
        self, lineup: Lineup, recipes: dict[str, Recipe], on_round: Callable[[int, int], None]
    ) -> dict[str, Run]:
        """Every model in every fold."""

    def calibrate(self, lineup: Lineup, runs: dict[str, Run]) -> dict[str, Calibrated]:
        """Each training's probabilities and thresholds, from its training sites' scores."""

    def evaluate(self, lineup: Lineup, predictors: dict[str, Predictor]) -> Evaluated:
        """Every model, on the patients that it held out."""

    def spent(self, site: str) -> dict[str, float | None]:
        """The site's epsilon and delta, or None for each."""
