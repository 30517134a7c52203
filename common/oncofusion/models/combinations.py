"""Models made of other models."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from oncofusion.models.protocol import (
    Learner,
    Memory,
    Model,
    Scores,
    State,
    TrainingRows,
    Update,
    merged_members,
)
from oncofusion.models.rounds import Totals, broadcasts_of, combined, most_rounds, update_sizes
from oncofusion.preprocessing.recipe import Inputs, Recipe
from oncofusion.record import Array, Nested, NestedField, Record, ShapeError


class Bundle:
    """Several models that train as one. States, messages and weights hold each one's by name."""

    def __init__(self, models: Mapping[str, Model]) -> None:
        self.models = models
        self.rounds = most_rounds(models)

    def start(self, rng: np.random.Generator) -> State:
        return {name: model.start(rng) for name, model in self.models.items()}

    def broadcast(self, state: State, round_index: int) -> dict[str, Nested] | None:
        return broadcasts_of(self.models, state, round_index) or None

    def update_size(self, state: State, round_index: int) -> int:
        return sum(self._sizes(state, round_index).values())

    def learner(self, rows: TrainingRows) -> _BundleLearner:
        return _BundleLearner({name: model.learner(rows) for name, model in self.models.items()})

    def combine(
        self, state: State, total: Array, round_index: int, trees: Sequence[Nested]
    ) -> State:
        sizes = self._sizes(state, round_index)
        shares = np.split(total, np.cumsum(list(sizes.values()))[:-1])
        totals = Totals(
            sums=dict(zip(sizes, shares, strict=True)),
            trees={name: [site[name] for site in trees if name in site] for name in sizes},
        )
        return state | combined(self.models, state, totals, round_index)

    def weights(self, state: State) -> Nested:
        return {name: model.weights(state[name]) for name, model in self.models.items()}

    def _sizes(self, state: State, round_index: int) -> dict[str, int]:
        running = broadcasts_of(self.models, state, round_index)
        return update_sizes(self.models, state, running, round_index)


class _BundleLearner:
    def __init__(self, learners: Mapping[str, Learner]) -> None:
        self._learners = learners

    def update(
        self, broadcast: Nested, memory: Memory, round_index: int, rng: np.random.Generator
    ) -> Update:
        if not (
            isinstance(broadcast, dict) and broadcast and set(broadcast) <= set(self._learners)
        ):
            raise ShapeError("not a broadcast for these models")
        updates = {
            name: learner.update(broadcast[name], memory.get(name, {}), round_index, rng)
            for name, learner in self._learners.items()
            if name in broadcast
        }
        growing = {name: own for name, own in updates.items() if len(own.trees)}
        return Update(
            summed=np.concatenate([update.summed for update in updates.values()]),
            memory={name: update.memory for name, update in updates.items()},
            trees={name: np.asarray(own.trees) for name, own in growing.items()},
            smallest_leaf=min((own.smallest_leaf for own in growing.values()), default=0),
        )


class Chosen(Record):
    candidate: str  # its number in the tuning grid
    weights: NestedField


class Tuned(Bundle):
    """Trains every candidate, and keeps the one with the lowest out-of-fold loss."""

    def __init__(self, candidates: Sequence[Model]) -> None:
        super().__init__({str(number): model for number, model in enumerate(candidates)})

    def combine(
        self, state: State, total: Array, round_index: int, trees: Sequence[Nested]
    ) -> State:
        state = super().combine(state, total, round_index, trees)
        best = min(self.models, key=lambda name: state[name]["best_loss"].item())
        return state | {"best": best, "losses": state[best]["losses"]}

    def weights(self, state: State) -> Nested:
        best = state["best"]
        return Chosen(candidate=best, weights=self.models[best].weights(state[best])).model_dump()

    def ranking(self, weights: Nested) -> list[str]:
        return []

    def needs(self, weights: Nested) -> list[str]:
        return []

    def accepts(self, weights: Nested) -> bool:
        try:
            chosen = Chosen.model_validate(weights)
            return self.models[chosen.candidate].accepts(chosen.weights)
        except ValueError, KeyError:
            return False

    def score(self, weights: Nested, inputs: Inputs) -> Scores:
        chosen = Chosen.model_validate(weights)
        return self.models[chosen.candidate].score(chosen.weights, inputs)


class Restricted:
    """A model that sees only some modalities. If a fold has none of them, it sees only gaps."""

    def __init__(
        self, recipe: Recipe, names: Sequence[str], build: Callable[[Recipe], Model]
    ) -> None:
        self._kept = [at for at, name in enumerate(recipe.modalities) if name in names]
        modalities = dict([*recipe.modalities.items()][at] for at in self._kept or [0])
        self._markers = [marker for part in modalities.values() for marker in part.scaling.markers]
        model = build(recipe.changed(modalities=modalities))
        self._model = model
        # The coordinator's half needs no narrowing.
        self.rounds = model.rounds
        self.start = model.start
        self.broadcast = model.broadcast
        self.update_size = model.update_size
        self.combine = model.combine
        self.weights = model.weights
        self.ranking = model.ranking
        self.accepts = model.accepts
        self.merged = partial(merged_members, model)

    def needs(self, weights: Nested) -> list[str]:
        return self._model.needs(weights) or self._markers

    def learner(self, rows: TrainingRows) -> Learner:
        return self._model.learner(replace(rows, inputs=self._narrowed(rows.inputs)))

    def score(self, weights: Nested, inputs: Inputs) -> Scores:
        return self._model.score(weights, self._narrowed(inputs))

    def _narrowed(self, inputs: Inputs) -> Inputs:
        scores = [inputs.scores[at] for at in self._kept] or [inputs.scores[0] * np.nan]
        return Inputs(scores, inputs.quality[:, self._kept or [0]], inputs.possible)
