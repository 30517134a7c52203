"""Every figure that a study reports, and the names under which results hold them."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from oncofusion.record import Name


@dataclass(frozen=True)
class Measure:
    label: str
    is_proportion: bool = True  # of patients, and so with Wilson's interval
    needs_origins: bool = False


METRICS = {
    "auroc": Measure("AUROC", is_proportion=False),
    "auroc_within_age": Measure("AUROC within age bands", is_proportion=False),
    "auroc_within_sex": Measure("AUROC within each sex", is_proportion=False),
    "auprc": Measure("AUPRC", is_proportion=False),
    "sensitivity_99": Measure("Sensitivity at the 99% threshold"),
    "specificity_99": Measure("Specificity at the 99% threshold"),
    "sensitivity_95": Measure("Sensitivity at the 95% threshold"),
    "specificity_95": Measure("Specificity at the 95% threshold"),
    "sensitivity_youden": Measure("Sensitivity at Youden's threshold"),
    "specificity_youden": Measure("Specificity at Youden's threshold"),
    "sensitivity_target": Measure("Sensitivity at the plan's threshold"),
    "specificity_target": Measure("Specificity at the plan's threshold"),
    "sensitivity_own": Measure("Sensitivity at each site's own threshold"),
    "specificity_own": Measure("Specificity at each site's own threshold"),
    "f1": Measure("F1 at the 99% threshold"),
    "ppv": Measure("PPV at the screening prevalence"),
    "npv": Measure("NPV at the screening prevalence"),
    "curve_sensitivity_99": Measure("Sensitivity at 99% specificity, off the curve"),
    "brier": Measure("Brier score", is_proportion=False),
    "calibration_slope": Measure("Calibration slope", is_proportion=False),
    "calibration_intercept": Measure("Calibration intercept", is_proportion=False),
    "calibration_error": Measure("Calibration error", is_proportion=False),
    "repeat_agreement": Measure("Agreement of calls on repeat samples"),
    "origin_top1": Measure("Origin, top 1", needs_origins=True),
    "origin_top2": Measure("Origin, top 2", needs_origins=True),
}


class Metric(Name):
    """A key of METRICS, alone or within a group of patients: `sensitivity_99/stage/I`."""

    measure: str
    attribute: str  # "" for all patients
    level: str

    def __init__(self, text: str) -> None:
        self.measure, _, group = text.partition("/")
        self.attribute, _, self.level = group.partition("/")
        if self.measure not in METRICS:
            raise ValueError("not a metric")

    @classmethod
    def within(cls, measure: str, attribute: str, level: str) -> Self:
        return cls(f"{measure}/{attribute}/{level}")

    @property
    def is_proportion(self) -> bool:
        return METRICS[self.measure].is_proportion


class Analysis(StrEnum):
    ROBUSTNESS = "robustness"
    DILUTION = "dilution"
    SHAPLEY = "shapley"
    PERMUTATION = "permutation"


class Scenario(Name):
    """An AUROC on altered data, or a change in one: `dilution/0.5`, `permutation/protein/CEA`."""

    analysis: Analysis
    what: str

    def __init__(self, text: str) -> None:
        analysis, _, self.what = text.partition("/")
        self.analysis = Analysis(analysis)

    @classmethod
    def of(cls, analysis: Analysis, what: object) -> Self:
        return cls(f"{analysis}/{what}")

    @classmethod
    def of_shuffling(cls, modality: str, marker: str) -> Self:
        return cls.of(Analysis.PERMUTATION, f"{modality}/{marker}")

    @property
    def shuffled(self) -> tuple[str, str]:
        """The modality and the marker of a permutation."""
        modality, _, marker = self.what.partition("/")
        return modality, marker
