"""A random forest, in which each site grows its share of the trees with scikit-learn."""

import math
from functools import partial
from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from oncofusion.models.protocol import Memory, Scores
from oncofusion.models.trees.ensemble import Grower, TreeEnsemble
from oncofusion.models.trees.table import binned, leaf_sums, tabulate
from oncofusion.preprocessing.recipe import Inputs, Recipe
from oncofusion.record import Array
from oncofusion.study.plan import Plan

_TREES = 100  # per member
_PRIOR_VOTES = 0.1  # for each class, so that a unanimous forest has finite log odds


class RandomForest(TreeEnsemble):
    """A leaf holds the share of each class: controls and cancers, or else the origins."""

    rounds = 1

    def __init__(self, plan: Plan, recipe: Recipe, of_origins: bool = False) -> None:
        super().__init__(plan, recipe)
        self._of_origins = of_origins
        self.outputs = max(1, len(recipe.origins)) if of_origins else 2

    def grow(
        self, site: Grower, news: Array, memory: Memory, rng: np.random.Generator
    ) -> tuple[list[list[float]], Memory]:
        classes = site.rows.origin if self._of_origins else site.rows.cancer
        nodes = []
        minimum = self.plan.minimum_group_size

        def shares(weights: Array, inside: Array) -> Array:
            sums = np.bincount(classes[inside], weights[inside], self.outputs)
            return sums / sums.sum()

        for member, rows in enumerate(site.of_member):
            known = classes[rows] >= 0
            table = site.table_of(member)[known].astype(np.float32)
            rows = rows[known]
            for _ in range(math.ceil(_TREES * site.rows.share) if len(rows) else 0):
                # The Bayesian bootstrap weights every row, so a small site's leaves stay small.
                draws = rng.exponential(size=len(rows))
                tree = DecisionTreeClassifier(
                    max_features="sqrt", min_samples_leaf=minimum, random_state=rng.integers(2**31)
                )
                tree.fit(table, classes[rows], draws, check_input=False)
                nodes += tabulate(
                    0,
                    partial(_split, tree.tree_),
                    site.bins,
                    rows,
                    member,
                    minimum,
                    partial(shares, site.secret_weights()),
                )
        return nodes, {}

    def score(self, weights: Array, inputs: Inputs) -> Scores:
        votes = leaf_sums(self.nodes(weights), binned(inputs.matrix()), self.members) + _PRIOR_VOTES
        if self._of_origins:
            return Scores.of(
                np.zeros(votes.shape[:2]), np.log(votes[..., : len(self.recipe.origins)]), inputs
            )
        return Scores.of(np.log(votes[..., 1] / votes[..., 0]), None, inputs)


def _split(tree: Any, node: int) -> tuple[int, float, int, int] | None:
    left = tree.children_left[node]
    return (
        None
        if left < 0
        else (tree.feature[node], tree.threshold[node], left, tree.children_right[node])
    )


MODEL = RandomForest
