"""earlySignal: XGBoost on the methylation probes that vary most and are seldom missing."""

from dataclasses import replace

import numpy as np

from oncofusion.modalities import METHYLATION
from oncofusion.models.catalogue.xgboost import XgBoost
from oncofusion.preprocessing.recipe import Recipe
from oncofusion.preprocessing.steps import Standardising
from oncofusion.study.plan import Plan

_MAX_MISSING = 0.2
_PROBES = 5000


class EarlySignal(XgBoost):
    # It selects by variance alone.
    declaration = replace(XgBoost.declaration, needs_every_marker=True)

    def __init__(self, plan: Plan, recipe: Recipe) -> None:
        super().__init__(plan, recipe)
        spreads = np.hstack(
            [
                part.scaling.step(Standardising).scale
                * (part.missing <= _MAX_MISSING)
                * (name == METHYLATION.name or METHYLATION.name not in recipe.modalities)
                for name, part in recipe.modalities.items()
            ]
        )
        ranks = np.argsort(np.argsort(-spreads, kind="stable"))
        self.usable = np.tile((ranks < _PROBES) & (spreads > 0), (self.members, 1))


MODEL = EarlySignal
