"""Advance every training in the same rounds."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from oncofusion.models.build import build_model
from oncofusion.preprocessing.recipe import Recipe
from oncofusion.protocol.requests import Train
from oncofusion.record import Array, Floats, Record
from oncofusion_server.consortium import Consortium


@dataclass(frozen=True)
class Run:
    weights: Array
    losses: list[float]  # out of fold, before each round, if the model has them


class Checkpoint(Record):
    rounds_done: int
    states: dict[str, dict[str, Floats]]


def train(
    consortium: Consortium, recipes: dict[str, Recipe], on_round: Callable[[int, int], None]
) -> dict[str, Run]:
    spec = consortium.spec
    models = {
        name: build_model(training.model, spec.plan, recipes[training.fold.name])
        for name, training in spec.trainings.items()
    }
    checkpoint = consortium.checkpoints.get("checkpoint", Checkpoint) or Checkpoint(
        rounds_done=0,
        states={name: model.start(spec.random(name, "start")) for name, model in models.items()},
    )
    rounds = max(model.rounds for model in models.values())
    for index in range(checkpoint.rounds_done, rounds):
        states = checkpoint.states
        running = {
            name: broadcast
            for name, model in models.items()
            if index < model.rounds
            and (broadcast := model.broadcast(states[name], index)) is not None
        }
        if not running:
            break
        on_round(index, rounds)
        requests = {
            site: Train(round=index, broadcasts=own)
            for site, own in spec.by_training_site(running).items()
        }
        sizes = {name: models[name].update_size(states[name], index) for name in running}
        totals, trees = consortium.add(requests, sizes)
        moved = {
            name: models[name].combine(states[name], totals[name], index, trees[name])
            for name in running
        }
        checkpoint = Checkpoint(rounds_done=index + 1, states=states | moved)
        consortium.checkpoints.put("checkpoint", checkpoint)
    return {
        name: Run(models[name].weights(state), state.get("losses", np.zeros(0)).tolist())
        for name, state in checkpoint.states.items()
    }
