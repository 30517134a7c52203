"""The layout of `results.json`."""

from typing import Any, Literal

from pydantic import model_validator

from oncofusion.protocol.exchanges.describe import CohortCounts
from oncofusion.record import Record
from oncofusion.stats.calibration import Calibration
from oncofusion.stats.estimates import Estimate
from oncofusion.stats.meta import MetaEstimate
from oncofusion.stats.metrics import Analysis, Scenario
from oncofusion.storage.records import Stored
from oncofusion.study.plan import Plan
from oncofusion_server.findings import Finding

FORMAT_VERSION = 1
TIMINGS_FILE = "timings.json"


class RocCurve(Record):
    false_positive_rate: list[float]
    sensitivity: list[float]


class Curves(Record):
    recall: list[float]
    precision: list[float]
    predicted_risk: list[float]  # by decile
    observed_risk: list[float]
    hosmer_lemeshow: float
    hosmer_lemeshow_p: float
    risk_thresholds: list[float]
    net_benefit: list[float]
    prevalence: float


class Versus(Record):
    """The plan's first model minus this one."""

    measure: Literal["random effects", "pooled"] = "pooled"  # of the next two, and of p
    auroc: Estimate
    sensitivity_99: Estimate
    pooled_auroc: Estimate | None = None
    nri: Estimate
    idi: Estimate
    p: float  # on the primary metric
    p_holm: float
    reclassified: dict[str, int]


class Twins(Record):
    """Simulation only: the same model without federation."""

    pooled_auroc: float  # trained on each fold's pooled rows
    alone_at_home: dict[str, float | None]  # each site alone, cross-validated on its own patients
    alone_elsewhere: dict[str, float | None]  # and its mean AUROC at the other sites


class Coverage(Record):
    """Of one modality at one site."""

    patients: int | None
    markers: int
    shared_by_all: int
    missing: float | None


class Validation(Record):
    """Dictionaries of figures are keyed by metric, with None where one is absent or withheld."""

    pooled: dict[str, Estimate | None]
    meta: dict[str, MetaEstimate | None]
    sites: dict[str, dict[str, Estimate | None]]
    patients: dict[str, int]  # behind each pooled proportion
    omitted: dict[str, list[str]]  # the sites that a pooled proportion lacks
    roc: RocCurve | None
    curves: Curves | None = None
    versus: Versus | None = None
    confusion: dict[str, dict[str, int]] = {}  # the likeliest origin, by true type
    scenarios: dict[str, Estimate] = {}  # means over sites
    limit_of_detection: float | None = None

    def scenarios_of(self, analysis: Analysis) -> dict[str, Estimate]:
        """By what was done."""
        named = {Scenario(name): figure for name, figure in self.scenarios.items()}
        return {name.what: figure for name, figure in named.items() if name.analysis is analysis}


class TrainingRecord(Record):
    held_out_sites: list[str]
    held_out_part: int | None
    losses: list[float]
    out_of_fold_auroc: float  # at the training sites: the figure to tune settings by
    calibration: Calibration
    weights_sha256: str
    tuned: dict[str, float] = {}


class ModelResults(Validation):
    external: Validation | None
    trainings: list[TrainingRecord]
    top_markers: list[str] = []
    twins: Twins | None = None

    @model_validator(mode="before")
    @classmethod
    def _without_timing(cls, given: Any) -> Any:
        """Release 0.1.0 stored a timing here."""
        if isinstance(given, dict):
            return {key: value for key, value in given.items() if key != "scoring_microseconds"}
        return given


class Results(Record):
    format_version: int = FORMAT_VERSION
    oncofusion_version: str
    library_versions: dict[str, str]
    synthetic: bool
    plan: Plan
    sites: dict[str, CohortCounts]
    coverage: dict[str, dict[str, Coverage]] = {}  # by site, then by modality
    confounding: dict[str, float]  # the AUROC of site, batch, age or sex alone
    models: dict[str, ModelResults]
    findings: list[Finding]
    # In a test of a finished model: the sites here that trained it. None if it does not say.
    training_sites: list[str] | None = None
    privacy: dict[str, dict[str, float | None]]  # each site's epsilon and delta


class Timings(Stored):
    scoring_microseconds: dict[str, float] = {}  # per sample, by model
