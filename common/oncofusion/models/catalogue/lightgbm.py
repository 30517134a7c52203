"""Gradient boosting, with trees that LightGBM grows leaf by leaf."""

from typing import Any

import lightgbm
import numpy as np

from oncofusion.models.trees.ensemble import Boosted, Grower
from oncofusion.models.trees.table import Split
from oncofusion.record import Array


class LightGbm(Boosted):
    def fit_tree(
        self, site: Grower, member: int, gradients: Array, hessians: Array, seed: int
    ) -> tuple[Any, Split]:
        settings = {
            "objective": "none",
            "num_leaves": 2**self.depth,
            "min_data_in_leaf": self.plan.minimum_group_size,
            "min_data_in_bin": 1,  # the values are binned already
            "lambda_l2": self.penalty,
            "feature_fraction_bynode": 0.5,
            "feature_pre_filter": False,
            "force_col_wise": True,
            "num_threads": 1,
            "verbosity": -1,
        }
        if member not in site.prepared:
            if not np.ptp(site.table_of(member), axis=0).any():
                return {}, _split
            site.prepared[member] = lightgbm.Dataset(
                site.table_of(member).astype("f4"), gradients * 0, params=settings
            )
        booster = lightgbm.Booster(
            settings | {"feature_fraction_seed": seed}, site.prepared[member]
        )
        booster.update(fobj=lambda *_: (gradients, hessians))
        trees = booster.dump_model()["tree_info"]
        return trees[0]["tree_structure"] if trees else {}, _split


def _split(node: dict[str, Any]) -> tuple[int, float, Any, Any] | None:
    if "split_feature" not in node:
        return None
    return node["split_feature"], node["threshold"], node["left_child"], node["right_child"]


MODEL = LightGbm
