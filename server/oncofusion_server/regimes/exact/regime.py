"""A study without differential privacy: summaries of groups, and secure sums."""

from collections.abc import Callable

from oncofusion.models.predictor import Predictor
from oncofusion.preprocessing.recipe import Recipe
from oncofusion.protocol.exchanges.consent import Consent
from oncofusion.protocol.exchanges.describe import CohortCounts, Description
from oncofusion.study.folds import FINAL
from oncofusion.study.lineup import Lineup
from oncofusion_server.consortium import Consortium
from oncofusion_server.findings import Findings
from oncofusion_server.regimes.exact.evaluate import evaluate
from oncofusion_server.regimes.exact.overlap import check_overlap
from oncofusion_server.stages.agree import agree_recipes
from oncofusion_server.stages.calibrate import Calibrated, calibrate_out_of_fold
from oncofusion_server.stages.confounding import measure_confounding
from oncofusion_server.stages.describe import Survey, coverage, describe_sites, sole_holders
from oncofusion_server.stages.evaluated import Evaluated
from oncofusion_server.stages.train import Run, train


class ExactRegime:
    def __init__(self, consortium: Consortium, findings: Findings) -> None:
        self._consortium = consortium
        self._findings = findings
        self._sites: dict[str, Description] = {}

    def describe(self, consents: dict[str, Consent]) -> Survey:
        spec = self._consortium.spec
        sites = self._sites = describe_sites(self._consortium, consents, self._findings)
        check_overlap(self._consortium, sites, self._findings)
        training = [sites[name] for name in spec.folds[FINAL].training_sites or sites]
        holders = {
            name: sole_holders(self._counts, fold.training_sites)
            for name, fold in spec.folds.items()
        }
        confounding = measure_confounding(training, spec.plan.minimum_group_size)
        return Survey(sites, self._counts, confounding, coverage(sites), holders)

    def agree_recipes(self) -> dict[str, Recipe]:
        return agree_recipes(self._consortium, self._sites, self._findings)

    def train(
        self, lineup: Lineup, recipes: dict[str, Recipe], on_round: Callable[[int, int], None]
    ) -> dict[str, Run]:
        return train(self._consortium, lineup, recipes, on_round)

    def calibrate(self, lineup: Lineup, runs: dict[str, Run]) -> dict[str, Calibrated]:
        return calibrate_out_of_fold(self._consortium, lineup, runs, self._findings)

    def evaluate(self, lineup: Lineup, predictors: dict[str, Predictor]) -> Evaluated:
        return evaluate(self._consortium, lineup, predictors, self._counts, self._findings)

    def spent(self, site: str) -> dict[str, float | None]:
        return {"epsilon": None, "delta": None}

    @property
    def _counts(self) -> dict[str, CohortCounts]:
        return {name: site.cohort_counts for name, site in self._sites.items()}
