"""The layout of `results.json`."""

from oncofusion.messages.replies import Census
from oncofusion.plan import Plan
from oncofusion.record import Record
from oncofusion.stats.calibration import Calibration
from oncofusion.stats.estimates import Estimate
from oncofusion.stats.meta import MetaEstimate
from oncofusion_server.findings import Finding

FORMAT_VERSION = 1
METRICS = {
    "auroc": "AUROC",
    "auprc": "AUPRC",
    "sensitivity_99": "Sensitivity at the 99% threshold",
    "specificity_99": "Specificity at the 99% threshold",
    "sensitivity_95": "Sensitivity at the 95% threshold",
    "specificity_95": "Specificity at the 95% threshold",
    "curve_sensitivity_99": "Sensitivity at 99% specificity, off the curve",
    "brier": "Brier score",
    "origin_top1": "Origin, top 1",
    "origin_top2": "Origin, top 2",
}


class Curve(Record):
    false_positive_rate: list[float]
    sensitivity: list[float]


class Validation(Record):
    """Dictionaries of figures are keyed by metric, with None where one is absent or withheld."""

    pooled: dict[str, Estimate | None]
    meta: dict[str, MetaEstimate | None]
    sites: dict[str, dict[str, Estimate | None]]
    patients: dict[str, int]  # behind each pooled proportion
    omitted: dict[str, list[str]]  # the sites that a pooled proportion lacks
    roc: Curve | None


class TrainingRecord(Record):
    held_out_site: str | None
    held_out_part: int | None
    losses: list[float]
    out_of_fold_auroc: float  # at the training sites: the figure to tune settings by
    calibration: Calibration
    weights_sha256: str


class ModelResults(Validation):
    external: Validation | None
    trainings: list[TrainingRecord]


class Results(Record):
    format_version: int = FORMAT_VERSION
    oncofusion_version: str
    synthetic: bool
    plan: Plan
    sites: dict[str, Census]
    confounding: dict[str, float]  # the AUROC of site, batch, age or sex alone
    models: dict[str, ModelResults]
    findings: list[Finding]
    privacy: dict[str, dict[str, float | None]]  # each site's epsilon and delta
