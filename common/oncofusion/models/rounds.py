"""The training loop. Any number of models advance in the same rounds."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from oncofusion.models.protocol import Model, State
from oncofusion.record import Array


class Totals(NamedTuple):
    """What the sites made of one round, by training."""

    sums: Mapping[str, Array]
    trees: Mapping[str, list[Array]]  # each site's


# Takes the round's index, and each running training's broadcast and the size of its sum.
AskSites = Callable[[int, dict[str, Array], dict[str, int]], Totals]


def most_rounds(models: Mapping[str, Model]) -> int:
    return max(model.rounds for model in models.values())


def train_in_rounds(
    models: Mapping[str, Model], states: dict[str, State], rounds_done: int, ask_sites: AskSites
) -> Iterator[dict[str, State]]:
    """Yields all the states after each round, until every model has stopped."""
    states = {name: _as_stored(state) for name, state in states.items()}
    for index in range(rounds_done, most_rounds(models)):
        broadcasts = {
            name: model.broadcast(states[name], index)
            for name, model in models.items()
            if index < model.rounds
        }
        running = {name: sent for name, sent in broadcasts.items() if sent is not None}
        if not running:
            return
        sizes = {name: models[name].update_size(states[name], index) for name in running}
        totals = ask_sites(index, running, sizes)
        states = states | {
            name: _as_stored(
                models[name].combine(states[name], totals.sums[name], index, totals.trees[name])
            )
            for name in running
        }
        yield states


def _as_stored(state: State) -> State:
    """A checkpoint holds single precision, and a resumed study must give the same result."""
    return {key: np.ascontiguousarray(value, np.float32) for key, value in state.items()}
