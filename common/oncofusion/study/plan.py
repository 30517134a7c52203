"""The plan: everything that is decided about a study before it starts."""

import math
from collections.abc import Iterable
from enum import Enum
from itertools import product
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from oncofusion.disclosure.groups import DEFAULT_MINIMUM, LEAST_MINIMUM
from oncofusion.errors import some
from oncofusion.models import (
    BUILT_IN_AGGREGATIONS,
    aggregation_rules,
    declaration_of,
    model_names,
    name_clashes,
)
from oncofusion.models.names import ModelName
from oncofusion.preprocessing.names import is_unit, parse_marker
from oncofusion.preprocessing.origins import origin_key
from oncofusion.settings import Settings, read_settings

MOST_PRIVATE_TYPES = 50


class Limits(Settings):
    lower: float | None = None
    upper: float | None = None

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.lower is not None and self.upper is not None and self.lower >= self.upper:
            raise ValueError(f"lower ({self.lower}) must be below upper ({self.upper}).")
        return self


class Range(Limits):
    """Where about 95% of a marker's values lie."""

    lower: float = Field(gt=-1e30)
    upper: float = Field(lt=1e30)


class DictionaryEntry(Settings):
    """What else the sites may call a marker, and the unit that all convert it to."""

    synonyms: list[str] = []
    loinc: str | None = Field(None, pattern=r"^\d{1,7}-\d$")
    unit: str | None = None

    @field_validator("unit")
    @classmethod
    def _convertible(cls, unit: str | None) -> str | None:
        if unit is not None and not is_unit(unit):
            raise ValueError(f"{unit!r} is no mass, amount or activity per volume. Leave it out.")
        return unit

    def names(self, name: str) -> list[str]:
        return [name, *self.synonyms, *filter(None, [self.loinc])]


class Features(Settings):
    max_missing: float = Field(0.5, ge=0, lt=1)
    max_candidates: int = Field(5000, ge=1, le=100_000)
    max_selected: int = Field(1000, ge=1, le=20_000)
    normal_scores: bool = True
    local_reference: bool = True
    bins: int = Field(12, ge=0, le=32)
    covariates: list[Literal["age", "sex"]] = []
    limits: dict[str, dict[str, Limits]] = {}
    quality: dict[str, Literal["higher", "lower"]] = {}
    ppm: float = Field(5.0, ge=0, le=100)


class Optimisation(Settings):
    aggregation: str = "scaffold"
    rounds: int = Field(40, ge=2, le=2000)
    local_steps: int = Field(8, ge=1, le=200)
    members: int = Field(5, ge=1, le=20)
    patience: int = Field(12, ge=1)
    learning_rate: float = Field(0.01, gt=0, le=10)
    weight_decay: float = Field(0.5, ge=0, le=10)
    origin_weight: float = Field(0.5, ge=0, le=10)
    balance: list[Literal["site", "batch", "age", "sex"]] = ["site", "batch"]
    dilution: bool = False

    @field_validator("aggregation")
    @classmethod
    def _installed(cls, name: str) -> str:
        if name not in (known := [*BUILT_IN_AGGREGATIONS, *aggregation_rules()]):
            raise ValueError(f"no rule is named {name!r}. Known: {some(known)}.")
        return name


class NetworkSettings(Settings):
    width: int = Field(32, ge=2, le=512)
    heads: int = Field(4, ge=1, le=32)
    input_dropout: float = Field(0.3, ge=0, le=0.9)
    modality_dropout: float = Field(0.1, ge=0, le=0.9)
    reliability_strength: float = Field(1.0, ge=0, le=10)
    uncertainty_strength: float = Field(1.0, ge=0, le=10)
    use_reliability: bool = True
    fusion: Literal["attention", "weights", "concatenation"] = "attention"
    paths: Literal["both", "network", "kernel", "additive"] = "both"

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads}).")
        return self


class Tuning(Settings):
    """OncoFusion trains every combination, and each fold keeps its best."""

    width: list[int] = []
    heads: list[int] = []
    input_dropout: list[float] = []
    learning_rate: list[float] = []
    weight_decay: list[float] = []
    reliability_strength: list[float] = []
    uncertainty_strength: list[float] = []

    def candidates(self) -> list[dict[str, Any]]:
        grid = {key: values for key, values in self if values}
        if math.prod(map(len, grid.values())) > _MAX_CANDIDATES:
            raise ValueError(f"tuning has over {_MAX_CANDIDATES} combinations.")
        return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


class Inclusion(Settings):
    stages: list[str] = []
    cancer_types: list[str] = []
    sex: Literal["female", "male"] | None = None
    min_age: float | None = None
    max_age: float | None = None


class EvaluationSettings(Settings):
    primary_metric: Literal["auroc", "sensitivity_99"] = "auroc"
    comparator: ModelName | None = None
    prevalence: float = Field(0.01, gt=0, lt=1)
    specificity: float | None = Field(None, ge=0.5, le=0.9999)
    subgroups: list[str] = Field([], max_length=12)
    ablations: bool = False
    robustness: bool = False
    twins: bool = False
    dilution: bool = False
    dilution_coverage: int = Field(100, ge=1, le=10**6)


class Methods(Settings):
    panel: list[str] = [
        "omega score",
        "Ω score",
        "CA-125",
        "CA19-9",
        "CEA",
        "HGF",
        "Myeloperoxidase",
        "OPN",
        "Prolactin",
        "TIMP-1",
    ]


class Privacy(Settings):
    epsilon: float = Field(8.0, ge=0.05, le=100)
    delta: float = Field(1e-5, ge=1e-12, le=1e-3)
    sample_rate: float = Field(1.0, ge=0.001, le=1)
    clip_norm: float = Field(1.0, ge=1e-3, le=1e3)
    cancer_types: list[str] = Field([], max_length=MOST_PRIVATE_TYPES)
    stages: list[str] = Field([], max_length=10)
    ranges: dict[str, dict[str, Range]] = {}  # by modality, then by marker

    @field_validator("cancer_types", "stages")
    @classmethod
    def _distinct(cls, names: list[str]) -> list[str]:
        if len(set(map(origin_key, names)) - {""}) < len(names):
            raise ValueError("a name is empty, or given twice.")
        return names


# Every model, weight and ensemble member costs noise, so a private study has few of each.
_PRIVATE_DEFAULTS: dict[str, Any] = {
    "models": ["oncofusion"],
    "features": {"bins": 0, "local_reference": False, "max_selected": 5000},
    "training": {"members": 1, "local_steps": 1, "learning_rate": 0.5, "balance": []},
    "network": {
        "width": 8,
        "heads": 2,
        "input_dropout": 0.0,
        "modality_dropout": 0.0,
        "paths": "additive",
    },
}
PRESETS: dict[str, dict[str, Any]] = {
    "quick": {},
    "full": {
        "models": [
            "oncofusion",
            "single_marker",
            "logistic",
            "linear_svm",
            "svm",
            "random_forest",
            "xgboost",
            "lightgbm",
            "stacking",
        ],
        "evaluation": {
            "subgroups": ["sex", "age", "allele_fraction", "coverage"],
            **dict.fromkeys(("ablations", "robustness", "twins"), True),
        },
    },
    "published": {
        "models": [
            "oncofusion",
            "cancerseek",
            "naive_bayes",
            "a1de",
            "a2de",
            "cdai",
            "radmc",
            "earlysignal",
        ]
    },
}
_MAX_CANDIDATES = 32
MAX_ABLATED_MODALITIES = 6
_ANALYSES = (
    "comparator",
    "specificity",
    "subgroups",
    "ablations",
    "robustness",
    "twins",
    "dilution",
)
Acknowledgement = Literal[
    "restated_label",
    "two_labels",
    "different_scales",
    "shared_patients",
    "untested_modality",
    "training_sites",
]


class RegimeName(Enum):
    """What protects the patients in a study's replies."""

    EXACT = "the minimum group size"
    PRIVATE = "differential privacy"


class Plan(Settings):
    preset: Literal["quick", "full", "published"] = "quick"
    describe_only: bool = False
    validation: Literal["leave-one-site-out", "cross-validation", "external"] = "leave-one-site-out"
    folds: int = Field(5, ge=2, le=20)
    site_groups: int = Field(10, ge=2, le=200)
    external_sites: list[str] = []
    models: list[ModelName] = Field([ModelName("oncofusion"), ModelName("logistic")], min_length=1)
    seed: int = Field(0, ge=0, lt=2**63)
    minimum_group_size: int = Field(DEFAULT_MINIMUM, ge=LEAST_MINIMUM, le=1000)
    acknowledge: list[Acknowledgement] = []
    dictionary: dict[str, DictionaryEntry] = {}  # by marker
    features: Features = Features()
    training: Optimisation = Optimisation()
    network: NetworkSettings = NetworkSettings()
    tuning: Tuning = Tuning()
    inclusion: Inclusion = Inclusion()
    evaluation: EvaluationSettings = EvaluationSettings()
    methods: Methods = Methods()
    privacy: Privacy | None = None

    @property
    def regime(self) -> RegimeName:
        return RegimeName.PRIVATE if self.privacy else RegimeName.EXACT

    @property
    def required_privacy(self) -> Privacy:
        if self.privacy is None:
            raise ValueError("the plan has no [privacy] table")
        return self.privacy

    @model_validator(mode="before")
    @classmethod
    def _with_defaults(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        preset = PRESETS.get(str(given.get("preset")), {})
        for key, default in (
            (_PRIVATE_DEFAULTS if given.get("privacy") is not None else {}) | preset
        ).items():
            stated = given.get(key, default)
            given = given | {
                key: default | stated
                if isinstance(default, dict) and isinstance(stated, dict)
                else stated
            }
        return given

    def with_settings(self, changes: dict[str, Any]) -> Plan:
        """With other settings of the network or its training."""
        network = {
            key: value for key, value in changes.items() if key in NetworkSettings.model_fields
        }
        training = {key: value for key, value in changes.items() if key not in network}
        return self.model_copy(
            update={
                "network": NetworkSettings.model_validate(dict(self.network) | network),
                "training": Optimisation.model_validate(dict(self.training) | training),
            }
        )

    def for_validating(
        self,
        sites: Iterable[str],
        with_training_sites: bool = False,
        privacy: Privacy | None = None,
    ) -> Plan:
        """To test the finished model of this plan at other sites, with no training."""
        acknowledged = [name for name in self.acknowledge if name != "training_sites"]
        left_out = _ANALYSES if privacy else ("ablations", "twins")
        changes = {
            "validation": "external",
            "external_sites": sorted(sites),
            "privacy": privacy,
            "preset": "quick",
            "evaluation": EvaluationSettings(**self.evaluation.model_dump(exclude=set(left_out))),
            "acknowledge": acknowledged + ["training_sites"] * with_training_sites,
        }
        return self.model_copy(update=changes)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if clashes := name_clashes(self.models, self.training.aggregation):
            raise ValueError(
                f"{some(clashes)} is built in, and another installed package has that name too. "
                "Rename or uninstall it."
            )
        if self.evaluation.comparator not in (None, *self.models[1:]):
            raise ValueError(f"evaluation.comparator must be one of {some(self.models[1:], 20)}.")
        for changes in self.tuning.candidates():
            try:
                self.with_settings(changes)
            except ValidationError as error:
                raise ValueError(f"tuning {changes}: {error.errors()[0]['msg']}") from None
        return self

    @model_validator(mode="after")
    def _coverable(self) -> Self:
        trains = self.validation != "external"
        if self.privacy is None:
            if trains and self.training.members < 2:
                raise ValueError("training.members must be 2 or more, for out-of-fold scores.")
            return self
        if trains and (uncovered := [name for name in self.models if not _is_covered(name)]):
            covered = filter(_is_covered, map(ModelName, model_names()))
            raise ValueError(f"[privacy] covers only {some(covered)}, not {some(uncovered)}.")
        in_training = {
            "tuning": self.tuning != Tuning(),
            "features.local_reference": self.features.local_reference,
            "network.paths": self.network.paths in ("both", "kernel"),
            "training.balance": self.training.balance,
            "training.dilution": self.training.dilution,
        }
        asked = {
            "describe_only": self.describe_only,
            **(in_training if trains else {}),
            **{f"evaluation.{key}": getattr(self.evaluation, key) for key in _ANALYSES},
        }
        if unsupported := [name for name, value in asked.items() if value]:
            raise ValueError(f"[privacy] cannot cover {some(unsupported)}.")
        if trains and self.training.local_steps != 1:
            raise ValueError(
                "under [privacy], each round is one step: remove training.local_steps."
            )
        return self

    @field_validator("dictionary")
    @classmethod
    def _unambiguous(cls, entries: dict[str, DictionaryEntry]) -> dict[str, DictionaryEntry]:
        owners: dict[str, str] = {}
        for name, entry in entries.items():
            for own in entry.names(name):
                if (other := owners.setdefault(parse_marker(own)[0], name)) != name:
                    raise ValueError(f"{own!r} names both {other!r} and {name!r}.")
        return entries

    @field_validator("models")
    @classmethod
    def _installed(cls, names: list[ModelName]) -> list[ModelName]:
        if unknown := [name for name in names if not _is_model(name)]:
            raise ValueError(
                f"no model is named {some(unknown)}. Known: {some(model_names(), 30)}."
            )
        if len(set(names)) < len(names):
            raise ValueError("a model is named twice.")
        return names


def _is_model(name: ModelName) -> bool:
    is_installed = name.base in model_names()
    return is_installed and (not name.ablation or name.ablation in declaration_of(name).ablations)


def _is_covered(name: ModelName) -> bool:
    return name == name.base and declaration_of(name).covered_by_privacy


def read_plan(path: Path | None, seed: int | None = None, preset: str | None = None) -> Plan:
    given = {
        key: value for key, value in {"seed": seed, "preset": preset}.items() if value is not None
    }
    return read_settings(path, Plan, given)
