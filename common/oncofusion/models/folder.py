"""The released model on disk: `model.json` and `model.safetensors`."""

import hashlib
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy
from jinja2 import Environment, PackageLoader, StrictUndefined
from pydantic import ValidationError, model_validator

from oncofusion.errors import OncoFusionError, some
from oncofusion.models.build import build_model
from oncofusion.models.migrations import FORMAT_VERSION, migrate
from oncofusion.models.predictor import Predictor
from oncofusion.preprocessing.recipe import Recipe
from oncofusion.preprocessing.scaling import Scaling
from oncofusion.privacy.words import guarantee
from oncofusion.record import Array, Record
from oncofusion.stats.estimates import Estimate
from oncofusion.study.plan import MOST_PRIVATE_TYPES, Plan, Privacy
from oncofusion.study.provenance import TrainedOn


class Card(Record):
    """What the study found, for the model card."""

    findings: list[str] = []
    doubts: list[str] = []
    dilution: dict[str, Estimate] = {}  # AUROC by tumour fraction


class Reference(Record):
    """One laboratory's own scale, from its controls."""

    site: str
    controls: int  # 0 if it has too few, so that its scalings still need a reference
    scalings: dict[str, Scaling]  # by modality


class ReleasedModel(Record):
    plan: Plan
    recipe: Recipe
    predictors: dict[str, Predictor]
    synthetic: bool
    card: Card = Card()
    trained_on: TrainedOn | None = None
    reference: Reference | None = None  # only in one site's own copy

    @property
    def own_recipe(self) -> Recipe:
        """For reading samples. The models themselves are built from `recipe`."""
        return self.recipe.with_scalings(self.reference.scalings if self.reference else {})

    def validation_plan(
        self,
        sites: Iterable[str],
        with_training_sites: bool,
        epsilon: float | None,
        delta: float = 1e-5,
    ) -> Plan:
        """With an epsilon, all that the sites release is differentially private."""
        if epsilon is None:
            return self.plan.for_validating(sites, with_training_sites)
        parts = self.recipe.modalities.items()
        if referenced := [name for name, part in parts if part.scaling.needs_reference]:
            raise OncoFusionError(
                f"This model reads {some(referenced)} against each site's own controls, so one "
                "patient would change how the others are scored. It cannot be tested privately."
            )
        names = self.recipe.origins[:MOST_PRIVATE_TYPES]
        privacy = Privacy(epsilon=epsilon, delta=delta, cancer_types=names)
        return self.plan.for_validating(sites, with_training_sites, privacy)

    @model_validator(mode="after")
    def _weights_fit(self) -> Self:
        if set(self.predictors) != set(self.plan.models):
            raise ValueError("its models are not those of its plan")
        for name, predictor in self.predictors.items():
            if not build_model(name, self.plan, self.recipe).accepts(predictor.weights):
                raise ValueError(f"the weights of {name} do not fit its plan")
        for name, scaling in self.reference.scalings.items() if self.reference else ():
            part = self.recipe.modalities.get(name)
            if part is None or part.scaling.markers != scaling.markers:
                raise ValueError(f"its reference for {name} has other markers")
        return self


def save_model(model: ReleasedModel, folder: Path) -> None:
    tensors: dict[str, Array] = {}

    def set_aside(array: np.ndarray) -> dict[str, str]:
        name = f"{len(tensors):04}"
        tensors[name] = array
        return {"$tensor": name}

    description = json.loads(json.dumps(model.model_dump(), default=set_aside))
    content = safetensors.numpy.save(tensors)
    document = {
        "format_version": FORMAT_VERSION,
        "sha256": _digest(description, content),
        "model": description,
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.safetensors").write_bytes(content)
    (folder / "model.json").write_text(json.dumps(document, indent=1), encoding="utf-8")
    (folder / "model-card.md").write_text(_card_text(model), encoding="utf-8")


def _card_text(model: ReleasedModel) -> str:
    templates = Environment(
        loader=PackageLoader(__package__, "."), undefined=StrictUndefined, trim_blocks=True
    )
    templates.filters["plain"] = lambda text: re.sub(
        r"([\\`*_\[\]<>|&])", r"\\\1", " ".join(text.split())
    )
    privacy = model.plan.privacy
    return templates.get_template("model-card.md.jinja").render(
        model=model, guarantee=privacy and guarantee(privacy.epsilon, privacy.delta)
    )


def read_model(folder: Path) -> ReleasedModel:
    path = folder / "model.json"
    if not path.is_file():
        hint = f" Try {folder / 'model'}." if (folder / "model/model.json").is_file() else ""
        raise OncoFusionError(f"{folder}: not a model folder, as it has no model.json.{hint}")
    content = (folder / "model.safetensors").read_bytes()
    try:
        document = json.loads(path.read_bytes())
        version, digest, description = (
            document[key] for key in ("format_version", "sha256", "model")
        )
    except ValueError, KeyError, TypeError:
        raise OncoFusionError(f"{path}: truncated or edited. Copy the model again.") from None
    if version not in range(1, FORMAT_VERSION + 1):
        raise OncoFusionError(
            f"{path}: format version {version}, but this OncoFusion reads 1 to "
            f"{FORMAT_VERSION}. Upgrade OncoFusion."
        )
    if digest != _digest(description, content):
        raise OncoFusionError(
            f"{folder}: the files do not match their checksum, so one is truncated or edited. "
            "Copy the model again."
        )
    tensors = safetensors.numpy.load(content)
    restored = json.loads(
        json.dumps(description),
        object_hook=lambda item: tensors[item["$tensor"]] if "$tensor" in item else item,
    )
    migrate(restored, version)
    try:
        return ReleasedModel.model_validate(restored)
    except ValidationError as error:
        raise OncoFusionError(f"{path}: {error.errors()[0]['msg']}") from None


def _digest(description: Any, content: bytes) -> str:
    return hashlib.sha256(json.dumps(description).encode() + content).hexdigest()
