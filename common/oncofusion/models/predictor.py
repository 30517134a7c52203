"""A finished model: preprocessing, weights, calibration and thresholds."""

import hashlib
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from oncofusion.models.protocol import Model, Scores
from oncofusion.preprocessing.recipe import Inputs
from oncofusion.record import Array, NestedField, Record, to_bytes
from oncofusion.stats.calibration import Calibration


@dataclass(frozen=True)
class Predictions:
    """An entry per sample."""

    logit: Array  # calibrated
    call_95: Array
    call_99: Array
    call_youden: Array
    call_target: Array  # at the plan's specificity, or else at 99%
    origins: Array  # [samples, 2]: the two likeliest origins, or ""

    @classmethod
    def gather(cls, parts: list[tuple[Array, Predictions]]) -> Predictions:
        """Join predictions for disjoint masks that together cover the samples."""
        order = np.argsort(np.concatenate([np.flatnonzero(rows) for rows, _ in parts]))
        columns = zip(*(vars(predictions).values() for _, predictions in parts), strict=True)
        return cls(*(np.concatenate(column)[order] for column in columns))

    @property
    def probability(self) -> Array:
        return expit(self.logit.astype(np.float64))


class Predictor(Record):
    weights: NestedField
    calibration: Calibration
    members_are_merged: bool = False  # into their mean, so they cannot disagree

    @property
    def digest(self) -> bytes:
        return hashlib.sha256(to_bytes(self)).digest()

    def predict(self, model: Model, origins: list[str], inputs: Inputs) -> Predictions:
        return self.threshold(model.score(self.weights, inputs), origins)

    def threshold(self, scores: Scores, origins: list[str]) -> Predictions:
        raw = scores.logit.mean(axis=0)
        calibration = self.calibration
        target = calibration.threshold_target
        # Two spare columns of no probability stand in when fewer than two origins are possible.
        chances = np.pad(scores.origin.mean(axis=0), ((0, 0), (0, 2)))
        top = np.argsort(-chances, axis=1, kind="stable")[:, :2]
        names = np.array([*origins, "", ""], object)[top]
        return Predictions(
            calibration.apply(raw),
            raw > calibration.threshold_95,
            raw > calibration.threshold_99,
            raw > calibration.threshold_youden,
            raw > (calibration.threshold_99 if target is None else target),
            np.where(np.take_along_axis(chances, top, axis=1) > 0, names, ""),
        )
