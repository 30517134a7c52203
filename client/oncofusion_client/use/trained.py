"""A finished model, ready to score samples."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from oncofusion.errors import OncoFusionError, some
from oncofusion.models import folder
from oncofusion.models.build import build_model
from oncofusion.models.names import ModelName
from oncofusion.preprocessing.recipe import Inputs
from oncofusion.record import Array
from oncofusion.storage.files import table_bytes
from oncofusion_client.use.plausibility import (
    MIN_OBSERVED,
    no_call_reasons,
    require_the_models_panel,
)
from oncofusion_client.use.sources import Source, read_source

_CANDIDATES = 24  # unusual markers whose effect is tried, for each sample
_DRIVERS = 5  # of them are reported
_CELLS_AT_ONCE = 2**22
Drivers = list[tuple[str, float]]
_MIN_EFFECT = 0.005  # a smaller one would print as zero


class TrainedModel:
    def __init__(self, released: folder.ReleasedModel) -> None:
        self.released = released
        self.recipe = released.own_recipe
        self.names = list(released.predictors)
        self._models = {
            name: build_model(name, released.plan, released.recipe) for name in self.names
        }

    def predict(
        self,
        source: Source,
        model: str | None = None,
        prevalence: float | None = None,
        explain: bool = True,
    ) -> pd.DataFrame:
        """A row per sample, from the plan's first model, a named one, or "all".

        `source` is a site folder, a table's path, one DataFrame, or DataFrames by modality.
        Each of `drivers` is a marker, and how far its value moved the log odds.
        """
        names = self.names if model == "all" else [model or self.names[0]]
        prevalence = self.released.plan.evaluation.prevalence if prevalence is None else prevalence
        if names[0] not in self.names:
            raise OncoFusionError(f"No model here is named {model!r}, only {some(self.names, 20)}.")
        if not 0 < prevalence < 1:
            raise OncoFusionError(f"The prevalence is a share between 0 and 1, not {prevalence}.")
        ids, measurements = read_source(source, self.recipe, self.released.plan.dictionary)
        measurements = measurements.with_covariates(self.released.plan.features.covariates)
        require_the_models_panel(self.recipe, measurements)
        inputs = self.recipe.apply(measurements)
        reasons = no_call_reasons(self.recipe, measurements, inputs)
        tables = [self._table(name, ids, inputs, reasons, prevalence, explain) for name in names]
        return tables[0] if len(tables) == 1 else pd.concat(tables, ignore_index=True)

    def _table(
        self,
        name: str,
        ids: Array,
        inputs: Inputs,
        reasons: Array,
        prevalence: float,
        explain: bool,
    ) -> pd.DataFrame:
        predictor = self.released.predictors[name]
        if needed := self._models[name].needs(predictor.weights):
            measured = ~np.isnan(
                np.hstack(inputs.scores)[:, np.isin(self.recipe.markers(), needed)]
            )
            lacking = (measured.mean(axis=1) < MIN_OBSERVED) & (reasons == "")
            reasons = np.where(
                lacking, "no call: too few of this model's markers were measured", reasons
            )
        refused = reasons != ""
        scores = self._models[name].score(predictor.weights, inputs)
        line = predictor.calibration
        found = predictor.threshold(scores, self.recipe.origins)

        def shown(values: Array) -> Array:
            if values.dtype == object:
                return np.where(refused, "", values)
            return np.where(refused, np.nan, values.astype(np.float64))

        def call(values: Array) -> pd.arrays.IntegerArray:
            return pd.arrays.IntegerArray(values.astype(np.int8), refused)

        has_members = len(scores.logit) > 1 and not predictor.members_are_merged
        spread = expit(line.apply(scores.logit)).std(axis=0)
        columns = {
            "sample_id": ids,
            "model": np.full(len(ids), name, object),
            "probability": shown(found.probability),
            "call": call(found.call_99),
            "origin_1": shown(found.origins[:, 0]),
            "origin_2": shown(found.origins[:, 1]),
            "note": reasons,
            "probability_at_prevalence": shown(
                expit(found.logit + logit(prevalence) - logit(line.prevalence))
            ),
            "uncertainty": shown(spread if has_members else spread * np.nan),
            "call_95": call(found.call_95),
            "call_youden": call(found.call_youden),
        }
        if line.threshold_target is not None:
            columns["call_target"] = call(found.call_target)
        weights = (
            np.full(inputs.quality.shape, np.nan)
            if scores.fusion is None or ModelName(name).only
            else scores.fusion.mean(axis=0)
        )
        for at, modality in enumerate(self.recipe.modalities):
            columns[f"reliability_{modality}"] = inputs.quality[:, at] * (
                ~np.isnan(inputs.scores[at])
            ).mean(axis=1)
            columns[f"weight_{modality}"] = shown(weights[:, at])
        if explain:
            step = 1 + _CELLS_AT_ONCE // (_CANDIDATES * len(self.recipe.markers()))
            drivers = [
                own
                for at in range(0, len(ids), step)
                for own in self._drivers(name, inputs[at : at + step], found.logit[at : at + step])
            ]
            columns["drivers"] = [
                [] if out else own for own, out in zip(drivers, refused, strict=True)
            ]
        return pd.DataFrame(columns, copy=False)

    def _drivers(self, name: str, inputs: Inputs, logits: Array) -> list[Drivers]:
        """Each of a sample's most unusual markers is set to the training mean in turn."""
        predictor = self.released.predictors[name]
        markers = self.recipe.markers()
        candidates = np.argsort(-np.abs(inputs.matrix()), axis=1, kind="stable")[:, :_CANDIDATES]
        copies = inputs[np.repeat(np.arange(len(inputs)), candidates.shape[1])]
        matrix = np.hstack(copies.scores)
        matrix[np.arange(len(matrix)), candidates.ravel()] *= 0
        parts = np.split(matrix, np.cumsum([part.shape[1] for part in inputs.scores])[:-1], axis=1)
        scores = self._models[name].score(
            predictor.weights, Inputs(parts, copies.quality, copies.possible)
        )
        effects = logits[:, None] - predictor.calibration.apply(scores.logit.mean(axis=0)).reshape(
            candidates.shape
        )
        return [
            [
                (markers[places[at]], round(float(own[at]), 2))
                for at in np.argsort(-np.abs(own))[:_DRIVERS]
                if abs(own[at]) >= _MIN_EFFECT
            ]
            for places, own in zip(candidates, effects, strict=True)
        ]


def load_model(path: str | os.PathLike[str]) -> TrainedModel:
    """Open the `model` folder of a finished study."""
    return TrainedModel(folder.read_model(Path(path)))


def as_text(table: pd.DataFrame) -> bytes:
    """The CSV of what `predict` returned."""
    if "drivers" in table:
        table = table.assign(
            drivers=[
                "; ".join(f"{name} {effect:+.2f}" for name, effect in own) for own in table.drivers
            ]
        )
    return table_bytes(
        list(table), table.astype(object).where(table.notna(), "").itertuples(index=False)
    )
