"""Ensembles of the trees of all sites, each weighted by its site's share of the patients."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
from scipy.special import expit

from oncofusion.disclosure.leaves import can_be_split
from oncofusion.disclosure.sums import secret_weights
from oncofusion.models.declaration import Declaration, LeftOut, Released
from oncofusion.models.protocol import NOTHING, Memory, Scores, State, TrainingRows, Update
from oncofusion.models.trees.table import (
    MARKER,
    Split,
    binned,
    checked,
    leaf_sums,
    smallest_leaf,
    tabulate,
)
from oncofusion.preprocessing.recipe import Inputs, Recipe
from oncofusion.record import Array, ShapeError
from oncofusion.study.plan import Plan


class TreeEnsemble(ABC):
    rounds: int
    outputs = 1
    declaration = Declaration((Released.TREES,), left_out=LeftOut.SITES)

    def __init__(self, plan: Plan, recipe: Recipe) -> None:
        self.plan = plan
        self.recipe = recipe
        self.members = plan.training.members
        self.usable = recipe.chosen() > 0  # [members, markers]

    @abstractmethod
    def grow(
        self, site: Grower, news: Array, memory: Memory, rng: np.random.Generator
    ) -> tuple[list[list[float]], Memory]:
        """This round's nodes. `news` are all sites' trees of the round before."""

    def nodes(self, vector: Array) -> Array:
        return checked(vector, self.outputs, self.members, self.usable.shape[1])

    def start(self, rng: np.random.Generator) -> State:
        return {"all": NOTHING, "latest": NOTHING}

    def broadcast(self, state: State, round_index: int) -> Array:
        return state["latest"]

    def update_size(self, state: State, round_index: int) -> int:
        return 0

    def learner(self, rows: TrainingRows) -> Grower:
        return Grower(self, rows.balanced(self.recipe))

    def combine(
        self, state: State, total: Array, round_index: int, trees: Sequence[Array]
    ) -> State:
        latest = np.concatenate([NOTHING, *(self.nodes(part).ravel() for part in trees)])
        return {"all": np.append(state["all"], latest), "latest": latest}

    def weights(self, state: State) -> Array:
        return state["all"]

    def ranking(self, weights: Array) -> list[str]:
        """By the number of splits."""
        markers = self.nodes(weights)[:, MARKER].astype(int)
        names = self.recipe.markers()
        splits = np.bincount(markers[markers >= 0], minlength=len(names))
        return [names[at] for at in np.argsort(-splits, kind="stable") if splits[at]]

    def needs(self, weights: Array) -> list[str]:
        return (
            [] if self.usable.all() else [*compress(self.recipe.markers(), self.usable.sum(axis=0))]
        )

    def accepts(self, weights: Array) -> bool:
        try:
            self.nodes(weights)
        except ShapeError:
            return False
        return True

    def score(self, weights: Array, inputs: Inputs) -> Scores:
        sums = leaf_sums(self.nodes(weights), binned(inputs.matrix()), self.members)
        return Scores.of(sums[..., 0], None, inputs)


class Grower:
    """A site's rows, one per patient, on the agreed bins."""

    def __init__(self, model: TreeEnsemble, rows: TrainingRows) -> None:
        self._model = model
        self.rows = rows
        self.bins = binned(rows.inputs.matrix())
        self.of_member = [
            np.flatnonzero(rows.inner_fold != member) for member in range(model.members)
        ]
        self.prepared: dict[int, Any] = {}  # a library's own form of each member's rows
        self._secret = rows.secret_stream()

    def secret_weights(self) -> Array:
        """A weight for each row, for one tree. Exact sums of overlapping leaves would subtract."""
        return secret_weights((len(self.bins),), self._secret)

    def table_of(self, member: int) -> Array:
        return self.bins[self.of_member[member]] * self._model.usable[member]

    def update(
        self, broadcast: Array, memory: Memory, round_index: int, rng: np.random.Generator
    ) -> Update:
        self._secret = self.rows.secret_stream(type(self._model).__name__, round_index)
        nodes, memory = self._model.grow(self, self._model.nodes(broadcast), memory, rng)
        trees = np.array(nodes, np.float32).ravel()
        # Counted here, whichever way a subclass has grown them.
        smallest = smallest_leaf(
            self._model.nodes(trees), (self.bins[own] for own in self.of_member)
        )
        return Update(NOTHING, memory, trees, smallest)


class Boosted(TreeEnsemble):
    """Each round, every site fits a tree to the errors of the shared ensemble."""

    rounds = 80
    depth = 4
    learning_rate = 0.3
    penalty = 1.0

    @abstractmethod
    def fit_tree(
        self, site: Grower, member: int, gradients: Array, hessians: Array, seed: int
    ) -> tuple[Any, Split]:
        """The root of the library's tree, and the way to read its nodes."""

    def grow(
        self, site: Grower, news: Array, memory: Memory, rng: np.random.Generator
    ) -> tuple[list[list[float]], Memory]:
        margins = (
            memory.get("margins", 0) + leaf_sums(news, site.bins, self.members)[..., 0]
        ).astype(np.float32)
        nodes = []
        minimum = self.plan.minimum_group_size
        for member, rows in enumerate(site.of_member):
            chances = expit(margins[member])
            weights = site.secret_weights()
            gradients = weights * (chances - site.rows.cancer)
            hessians = weights * chances * (1 - chances)

            def value(
                inside: Array, gradients: Array = gradients, hessians: Array = hessians
            ) -> Array:
                step = gradients[inside].sum(keepdims=True) / (
                    hessians[inside].sum() + self.penalty
                )
                return -self.learning_rate * site.rows.share * step

            if can_be_split(len(rows), minimum):
                tree = self.fit_tree(
                    site, member, gradients[rows], hessians[rows], int(rng.integers(2**31))
                )
                nodes += tabulate(*tree, site.bins, rows, member, minimum, value)
        return nodes, {"margins": margins}
