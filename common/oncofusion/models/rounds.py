"""The training loop. Any number of models advance in the same rounds."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from oncofusion.models.protocol import Model, State
from oncofusion.record import Array, Nested


class Totals(NamedTuple):
    """What the sites made of one round, by training."""

    sums: Mapping[str, Array]
    trees: Mapping[str, list[Nested]]  # each site's


# Takes the round's index, and each running training's broadcast and the size of its sum.
AskSites = Callable[[int, dict[str, Nested], dict[str, int]], Totals]


def most_rounds(models: Mapping[str, Model]) -> int:
    return max(model.rounds for model in models.values())


def train_in_rounds(
    models: Mapping[str, Model],
    states: dict[str, State],
    rounds_done: int,
    ask_sites: AskSites,
    as_stored: Callable[[dict[str, State]], dict[str, State]] = lambda states: states,
) -> Iterator[dict[str, State]]:
    """Yields all the states after each round, until every model has stopped.

    Training goes on from the states `as_stored`, so that a resumed study gives the same result.
    """
    states = as_stored(states)
    for index in range(rounds_done, most_rounds(models)):
        running = broadcasts_of(models, states, index)
        if not running:
            return
        totals = ask_sites(index, running, update_sizes(models, states, running, index))
        states = states | as_stored(combined(models, states, totals, index))
        yield states


def broadcasts_of(
    models: Mapping[str, Model], states: Mapping[str, State], index: int
) -> dict[str, Nested]:
    """Of the models that run in this round."""
    broadcasts = {
        name: model.broadcast(states[name], index)
        for name, model in models.items()
        if index < model.rounds
    }
    return {name: sent for name, sent in broadcasts.items() if sent is not None}


def update_sizes(
    models: Mapping[str, Model], states: Mapping[str, State], running: Iterable[str], index: int
) -> dict[str, int]:
    return {name: models[name].update_size(states[name], index) for name in running}


def combined(
    models: Mapping[str, Model], states: Mapping[str, State], totals: Totals, index: int
) -> dict[str, State]:
    """The next states of the models that ran."""
    return {
        name: models[name].combine(states[name], total, index, totals.trees[name])
        for name, total in totals.sums.items()
    }
