"""Gradient boosting, with trees that XGBoost grows."""

import json
from typing import Any

import xgboost

from oncofusion.models.trees.ensemble import Boosted, Grower
from oncofusion.models.trees.table import Split
from oncofusion.record import Array


class XgBoost(Boosted):
    def fit_tree(
        self, site: Grower, member: int, gradients: Array, hessians: Array, seed: int
    ) -> tuple[Any, Split]:
        if member not in site.prepared:
            site.prepared[member] = xgboost.QuantileDMatrix(site.table_of(member), nthread=1)
        rows = site.prepared[member]
        settings = {
            "max_depth": self.depth,
            "colsample_bynode": 0.5,
            "min_child_weight": 0.3,  # of summed curvature. The default would stop a small site
            "base_score": 0.5,
        }
        booster = xgboost.Booster(
            settings | {"seed": seed, "seed_per_iteration": True, "nthread": 1}, [rows]
        )
        booster.boost(rows, 0, grad=gradients, hess=hessians)
        saved = json.loads(booster.save_raw("json"))
        [tree] = saved["learner"]["gradient_booster"]["model"]["trees"]

        def split(node: int) -> tuple[int, float, int, int] | None:
            left = tree["left_children"][node]
            if left < 0:
                return None
            last_bin = tree["split_conditions"][node] - 1e-3  # XGBoost's condition is strict
            return tree["split_indices"][node], last_bin, left, tree["right_children"][node]

        return 0, split


MODEL = XgBoost
