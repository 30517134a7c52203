"""The training patients' scores, from which calibration and thresholds come."""

from collections.abc import Iterator, Mapping
from typing import Literal

from oncofusion.protocol.exchange import (
    Exchange,
    Reply,
    Request,
    Sums,
    at_training_sites,
)
from oncofusion.record import Floats, NestedField
from oncofusion.study.plan import RegimeName
from oncofusion.study.spec import StudySpec


class Calibrate(Request):
    """Score each training patient with the ensemble member that left the patient out."""

    kind: Literal["calibrate"] = "calibrate"
    weights: dict[str, NestedField]  # by training
    grids: dict[str, Floats] = {}  # under privacy, each training's edges on the raw score


class NoisedCounts(Reply):
    kind: Literal["noised counts"] = "noised counts"
    tables: dict[str, dict[str, Floats]]  # by training or model, then by purpose

    def fits(self, shapes: Mapping[str, Mapping[str, tuple[int, ...]]]) -> bool:
        return shapes == {
            name: {key: part.shape for key, part in own.items()}
            for name, own in self.tables.items()
        }


def _leaves(spec: StudySpec, site: str) -> Iterator[str]:
    yield "Counts of your training patients' scores, masked so that only the sites' total shows."


def _leaves_with_noise(spec: StudySpec, site: str) -> Iterator[str]:
    yield "Counts of your training patients' scores, with noise added here."


CALIBRATE = Exchange(
    request=Calibrate,
    reply=Sums,
    order=60,
    title="masked counts of scores",
    leaves=_leaves,
    regime=RegimeName.EXACT,
    is_asked=at_training_sites,
)
CALIBRATE_WITH_NOISE = Exchange(
    request=Calibrate,
    reply=NoisedCounts,
    order=60,
    title="noised counts of scores",
    leaves=_leaves_with_noise,
    regime=RegimeName.PRIVATE,
    is_asked=at_training_sites,
)
