"""Models made of other models."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from oncofusion.models.packing import pack, unpack
from oncofusion.models.protocol import (
    NOTHING,
    Learner,
    Memory,
    Model,
    Scores,
    State,
    TrainingRows,
    Update,
)
from oncofusion.preprocessing.recipe import Inputs, Recipe
from oncofusion.record import Array, ShapeError


def part_of(state: State, name: object) -> State:
    prefix = f"{name}/"
    return {
        key.removeprefix(prefix): value for key, value in state.items() if key.startswith(prefix)
    }


def as_part(state: State, name: object) -> State:
    return {f"{name}/{key}": value for key, value in state.items()}


class Bundle:
    """Several models that train in the same rounds. Its weights are all of theirs."""

    def __init__(self, models: Sequence[Model]) -> None:
        self.models, self.rounds = models, max(model.rounds for model in models)

    def start(self, rng: np.random.Generator) -> State:
        return {
            key: value
            for at, model in enumerate(self.models)
            for key, value in as_part(model.start(rng), at).items()
        }

    def broadcast(self, state: State, round_index: int) -> Array | None:
        running = self._running(state, round_index)
        return (
            pack([running.get(at, NOTHING) for at in range(len(self.models))]) if running else None
        )

    def update_size(self, state: State, round_index: int) -> int:
        return sum(
            self.models[at].update_size(part_of(state, at), round_index)
            for at in self._running(state, round_index)
        )

    def learner(self, rows: TrainingRows) -> "_BundleLearner":
        return _BundleLearner([model.learner(rows) for model in self.models])

    def combine(
        self, state: State, total: Array, round_index: int, trees: Sequence[Array]
    ) -> State:
        running, state, grown = (
            self._running(state, round_index),
            dict(state),
            [*map(unpack, trees)],
        )
        for place, at in enumerate(running):
            model, own = self.models[at], part_of(state, at)
            share, total = np.split(total, [model.update_size(own, round_index)])
            state |= as_part(
                model.combine(own, share, round_index, [site[place] for site in grown]), at
            )
        for at in set(range(len(self.models))) - set(running):
            state[f"{at}/stopped"] = NOTHING
        return state

    def weights(self, state: State) -> Array:
        return pack([model.weights(part_of(state, at)) for at, model in enumerate(self.models)])

    def _running(self, state: State, round_index: int) -> dict[int, Array]:
        return {
            at: broadcast
            for at, model in enumerate(self.models)
            if round_index < model.rounds
            and f"{at}/stopped" not in state
            and (broadcast := model.broadcast(part_of(state, at), round_index)) is not None
        }


class _BundleLearner:
    def __init__(self, learners: list[Learner]) -> None:
        self._learners = learners

    def update(
        self, broadcast: Array, memory: Memory, round_index: int, rng: np.random.Generator
    ) -> Update:
        if len(parts := unpack(broadcast)) != len(self._learners):
            raise ShapeError("not a part for each model")
        updates = {
            at: self._learners[at].update(part, part_of(memory, at), round_index, rng)
            for at, part in enumerate(parts)
            if len(part)
        }
        trees = [update.trees for update in updates.values()]
        return Update(
            np.concatenate([update.summed for update in updates.values()]),
            {
                key: value
                for at, update in updates.items()
                for key, value in as_part(update.memory, at).items()
            },
            pack(trees) if any(map(len, trees)) else NOTHING,
        )


class Tuned(Bundle):
    """Keeps the candidate with the lowest out-of-fold loss. Its weights begin with that index."""

    def combine(
        self, state: State, total: Array, round_index: int, trees: Sequence[Array]
    ) -> State:
        state = super().combine(state, total, round_index, trees)
        best = np.argmin([state[f"{at}/best_loss"] for at in range(len(self.models))])
        return state | {"choice": np.array([best], np.float32), "losses": state[f"{best}/losses"]}

    def weights(self, state: State) -> Array:
        best = int(state["choice"][0])
        return np.append(state["choice"], self.models[best].weights(part_of(state, best)))

    @staticmethod
    def choice(weights: Array) -> int:
        """The index of the candidate that was kept."""
        return int(weights[0])

    def ranking(self, weights: Array) -> list[str]:
        return []

    def needs(self, weights: Array) -> list[str]:
        return []

    def accepts(self, weights: Array) -> bool:
        known = len(weights) > 0 and weights[0] in range(len(self.models))
        return known and self.models[int(weights[0])].accepts(weights[1:])

    def score(self, weights: Array, inputs: Inputs) -> Scores:
        return self.models[int(weights[0])].score(weights[1:], inputs)


class Restricted:
    """A model that sees only some modalities. If a fold has none of them, it sees only gaps."""

    def __init__(
        self, recipe: Recipe, names: Sequence[str], build: Callable[[Recipe], Model]
    ) -> None:
        self._kept = [at for at, name in enumerate(recipe.modalities) if name in names]
        modalities = dict([*recipe.modalities.items()][at] for at in self._kept or [0])
        self._markers = [marker for part in modalities.values() for marker in part.scaling.markers]
        self._model = model = build(recipe.changed(modalities=modalities))
        self.rounds, self.start, self.broadcast = model.rounds, model.start, model.broadcast
        self.update_size, self.combine, self.weights = (
            model.update_size,
            model.combine,
            model.weights,
        )
        self.ranking, self.accepts = model.ranking, model.accepts

    def needs(self, weights: Array) -> list[str]:
        return self._model.needs(weights) or self._markers

    def learner(self, rows: TrainingRows) -> Learner:
        return self._model.learner(replace(rows, inputs=self._narrowed(rows.inputs)))

    def score(self, weights: Array, inputs: Inputs) -> Scores:
        return self._model.score(weights, self._narrowed(inputs))

    def _narrowed(self, inputs: Inputs) -> Inputs:
        scores = [inputs.scores[at] for at in self._kept] or [inputs.scores[0] * np.nan]
        return Inputs(scores, inputs.quality[:, self._kept or [0]], inputs.possible)
