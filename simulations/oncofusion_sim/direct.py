"""Training in one process, with no messages: for the pooled and lone twins, and the estimator."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from oncofusion.models.protocol import Memory, Model, TrainingRows
from oncofusion.models.rounds import Totals, train_in_rounds
from oncofusion.preprocessing.recipe import Inputs
from oncofusion.record import Array, Nested

_NAME = "the only training"


def train_directly(model: Model, sites: Sequence[TrainingRows], rng: np.random.Generator) -> Nested:
    learners = [model.learner(rows) for rows in sites]
    memories = [Memory() for _ in sites]

    def ask_sites(index: int, broadcasts: dict[str, Nested], _: dict[str, int]) -> Totals:
        updates = [
            learner.update(broadcasts[_NAME], memory, index, rng)
            for learner, memory in zip(learners, memories, strict=True)
        ]
        memories[:] = [update.memory for update in updates]
        total = np.array([update.summed for update in updates], np.float32).sum(axis=0)
        trees = [update.trees for update in updates if len(update.trees)]
        return Totals({_NAME: total}, {_NAME: trees})

    rounds = train_in_rounds({_NAME: model}, {_NAME: model.start(rng)}, 0, ask_sites)
    [states] = deque(rounds, maxlen=1)
    return model.weights(states[_NAME])


def pooled_rows(sites: Sequence[TrainingRows]) -> TrainingRows:
    """Possible only in simulation."""
    inputs = Inputs.join([site.inputs for site in sites])
    columns = [
        (site.cancer, site.origin, site.patient * len(sites) + at, site.inner_fold, site.offset)
        for at, site in enumerate(sites)
    ]
    cancer, origin, patient, inner_fold, offset = map(np.concatenate, zip(*columns, strict=True))
    return TrainingRows(inputs, cancer, origin, patient, inner_fold, 1.0, offset)


def out_of_fold(model: Model, weights: Nested, rows: TrainingRows) -> Array:
    return model.score(weights, rows.inputs).logit[rows.inner_fold, np.arange(len(rows.cancer))]
