"""The layout of `results.json`."""

from typing import Literal

from oncofusion.protocol.replies import CohortCounts
from oncofusion.record import Record
from oncofusion.stats.calibration import Calibration
from oncofusion.stats.estimates import Estimate
from oncofusion.stats.meta import MetaEstimate
from oncofusion.study.plan import Plan
from oncofusion_server.findings import Finding

FORMAT_VERSION = 1
METRICS = {
    "auroc": "AUROC",
    "auprc": "AUPRC",
    "sensitivity_99": "Sensitivity at the 99% threshold",
    "specificity_99": "Specificity at the 99% threshold",
    "sensitivity_95": "Sensitivity at the 95% threshold",
    "specificity_95": "Specificity at the 95% threshold",
    "sensitivity_youden": "Sensitivity at Youden's threshold",
    "specificity_youden": "Specificity at Youden's threshold",
    "f1": "F1 at the 99% threshold",
    "ppv": "PPV at the screening prevalence",
    "npv": "NPV at the screening prevalence",
    "curve_sensitivity_99": "Sensitivity at 99% specificity, off the curve",
    "brier": "Brier score",
    "calibration_slope": "Calibration slope",
    "calibration_intercept": "Calibration intercept",
    "calibration_error": "Calibration error",
    "repeat_agreement": "Agreement of calls on repeat samples",
    "origin_top1": "Origin, top 1",
    "origin_top2": "Origin, top 2",
}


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
    scoring_microseconds: float | None = None
    twins: Twins | None = None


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
