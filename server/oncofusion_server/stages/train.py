"""Advance every training in the same rounds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from oncofusion.models.build import build_model
from oncofusion.models.protocol import Model, State, merged_members
from oncofusion.models.rounds import AskSites, Totals, most_rounds, train_in_rounds
from oncofusion.preprocessing.recipe import Recipe
from oncofusion.protocol.exchanges.train import TRAIN, Train
from oncofusion.record import Nested, NestedField, Record, in_single_precision
from oncofusion.study.lineup import Lineup
from oncofusion_server.consortium import Consortium, Sum


@dataclass(frozen=True)
class Run:
    weights: Nested
    losses: list[float]  # out of fold, before each round, if the model has them
    merged: Nested | None  # the weights with each member as their mean, if the members are linear


class Checkpoint(Record):
    rounds_done: int
    states: dict[str, NestedField]


def train(
    consortium: Consortium,
    lineup: Lineup,
    recipes: dict[str, Recipe],
    on_round: Callable[[int, int], None],
) -> dict[str, Run]:
    """By training, each over all the sites of its fold."""
    spec = consortium.spec
    models = {
        name: build_model(training.model, spec.plan, recipes[training.fold.name])
        for name, training in lineup.trainings.items()
    }

    def ask_sites(index: int, broadcasts: dict[str, Nested], sizes: dict[str, int]) -> Totals:
        requests = {
            site: Train(round=index, broadcasts=own)
            for site, own in lineup.by_training_site(broadcasts).items()
        }
        return consortium.add(TRAIN, requests, training_sums(lineup, sizes))

    return train_together(consortium, models, ask_sites, on_round)


def train_together(
    consortium: Consortium,
    models: Mapping[str, Model],
    ask_sites: AskSites,
    on_round: Callable[[int, int], None],
) -> dict[str, Run]:
    """It goes on from the last checkpoint, if there is one."""
    spec = consortium.spec

    def one_round(index: int, broadcasts: dict[str, Nested], sizes: dict[str, int]) -> Totals:
        on_round(index, most_rounds(models))
        return ask_sites(index, broadcasts, sizes)

    checkpoint = consortium.checkpoints.get("checkpoint", Checkpoint) or Checkpoint(
        rounds_done=0,
        states={name: model.start(spec.random(name, "start")) for name, model in models.items()},
    )
    rounds = train_in_rounds(
        models, checkpoint.states, checkpoint.rounds_done, one_round, in_single_precision
    )
    for states in rounds:
        checkpoint = Checkpoint(rounds_done=checkpoint.rounds_done + 1, states=states)
        consortium.checkpoints.put("checkpoint", checkpoint)
    return {name: _run(models[name], state) for name, state in checkpoint.states.items()}


def _run(model: Model, state: State) -> Run:
    weights = model.weights(state)
    return Run(weights, state.get("losses", np.zeros(0)).tolist(), merged_members(model, weights))


def training_sums(lineup: Lineup, sizes: Mapping[str, int]) -> dict[str, Sum]:
    return {
        name: Sum(size, lineup.trainings[name].fold.training_sites) for name, size in sizes.items()
    }
