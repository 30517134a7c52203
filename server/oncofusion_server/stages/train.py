"""Advance every training in the same rounds, and keep each one's best weights."""

from collections.abc import Callable

import numpy as np

from oncofusion.features.recipe import Recipe
from oncofusion.messages.requests import Train
from oncofusion.models import build_model
from oncofusion.models.protocol import Model
from oncofusion.record import Array, Floats, Record
from oncofusion_server.consortium import Consortium


class Run(Record):
    """One training so far."""

    broadcast: Floats
    best_weights: Floats
    losses: list[float]  # out of fold, before each round

    @property
    def best_round(self) -> int:
        return int(np.argmin(self.losses))

    def stopped(self, patience: int) -> bool:
        return bool(self.losses) and len(self.losses) - 1 - self.best_round >= patience

    def advance(self, model: Model, mean_update: Array) -> "Run":
        following, loss = model.combine(self.broadcast, mean_update)
        improved = loss < min(self.losses, default=np.inf)
        return Run(
            broadcast=following,
            best_weights=model.weights(self.broadcast) if improved else self.best_weights,
            losses=[*self.losses, loss],
        )


class Checkpoint(Record):
    rounds_done: int
    runs: dict[str, Run]


def train(
    consortium: Consortium, recipes: dict[str, Recipe], on_round: Callable[[int], None]
) -> dict[str, Run]:
    spec = consortium.spec
    settings = spec.plan.training
    models, runs = {}, {}
    for name, training in spec.trainings.items():
        model = models[name] = build_model(training.model, spec.plan, recipes[training.fold.name])
        start = model.start(spec.random(name, "start"))
        runs[name] = Run(broadcast=start, best_weights=model.weights(start), losses=[])
    checkpoint = consortium.shelf.get("checkpoint", Checkpoint)
    done, runs = (checkpoint.rounds_done, checkpoint.runs) if checkpoint else (0, runs)
    for index in range(done, settings.rounds):
        running = {
            name: run.broadcast for name, run in runs.items() if not run.stopped(settings.patience)
        }
        if not running:
            break
        on_round(index)
        requests = {
            site: Train(round=index, broadcasts=own)
            for site, own in spec.by_training_site(running).items()
        }
        totals = consortium.add(requests, {name: models[name].update_size for name in running})
        runs |= {name: runs[name].advance(models[name], totals[name]) for name in running}
        consortium.shelf.put("checkpoint", Checkpoint(rounds_done=index + 1, runs=runs))
    return runs
