"""Sums by class, laid out in one vector so that sites can add them under the secure sum."""

import math
from dataclasses import dataclass

import numpy as np

from oncofusion.preprocessing.scaling import Scaling
from oncofusion.record import Array
from oncofusion.study.plan import Plan


@dataclass(frozen=True)
class ModalitySums:
    """Views of the vector. Under privacy, the last three have no members."""

    patients: Array  # [2]: controls, cancers
    present: Array  # [2]
    precision: Array  # [2]: the sum of the quality factors
    observed: Array  # [2, markers]
    # [members, 2, markers], over the patients that each member trains on. If no markers are to be
    # selected, [1, 2, markers] over them all.
    count: Array
    total: Array  # of standard scores
    squares: Array


class ClassSums:
    def __init__(self, plan: Plan, scalings: dict[str, Scaling]) -> None:
        shapes = {name: _shapes(plan, len(part.markers)) for name, part in scalings.items()}
        sizes = [math.prod(shape) for parts in shapes.values() for shape in parts]
        self.vector = np.zeros(sum(sizes))
        views = iter(np.split(self.vector, np.cumsum(sizes)))
        self.modalities = {
            name: ModalitySums(*(next(views).reshape(shape) for shape in parts))
            for name, parts in shapes.items()
        }


def _shapes(plan: Plan, markers: int) -> list[tuple[int, ...]]:
    members = plan.training.members if markers > plan.features.max_selected else 1
    return [(2,), (2,), (2,), (2, markers), *[(members, 2, markers)] * 3]
