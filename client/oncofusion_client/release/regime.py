"""How a site answers under a regime. Both regimes share the steps that are written here."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from oncofusion.models.protocol import Memory, Update
from oncofusion.privacy.accounting import Charge
from oncofusion.protocol.exchange import Ready, Reply, Request, Sums
from oncofusion.protocol.exchanges.describe import Describe
from oncofusion.protocol.exchanges.evaluate import Evaluate
from oncofusion.protocol.exchanges.prepare import Prepare
from oncofusion.protocol.exchanges.train import Train
from oncofusion.record import Array, Nested, digest_of, to_bytes
from oncofusion_client.local.local_study import LocalStudy
from oncofusion_client.release.keyring import Addend, Keyring
from oncofusion_client.release.site import Site


@dataclass(frozen=True)
class Answer:
    """A reply before the gate has masked its sums."""

    reply: Reply
    addends: Mapping[str, Addend] = field(default_factory=dict)
    smallest_leaves: Mapping[str, float] = field(default_factory=dict)  # by training, in patients


Handler = Callable[[Any], Answer]


class Regime(ABC):
    def __init__(self, study: LocalStudy, site: Site, keyring: Keyring) -> None:
        self.study = study
        self.memories: dict[str, Memory] = {}  # of each running training, for its next round
        self._site = site
        self._spec = study.spec
        self._keyring = keyring
        self._recipe_digests: dict[str, str] = {}

    @abstractmethod
    def handlers(self) -> Mapping[type[Request], Handler]:
        """One for each request of this regime's exchanges."""

    @abstractmethod
    def check_release(self, reply: Reply) -> list[Charge]:
        """The last look at a reply. Returns what it costs in privacy."""

    @abstractmethod
    def _updates(self, request: Train) -> dict[str, Update]:
        """Each training's work in this round, in the form that the regime lets leave."""

    def adopt(self, request: Request) -> None:
        """Take on what a request sets, when it comes and again after a restart."""
        match request:
            case Describe():
                self._keyring.adopt(request.mask_keys)
            case Prepare():
                self.study.prepare(request)
                self._recipe_digests = {
                    fold: hashlib.sha256(to_bytes(recipe)).hexdigest()
                    for fold, recipe in request.recipes.items()
                }
            case Evaluate():
                self.study.predict(request)

    def _ready(self, request: Prepare) -> Answer:
        return Answer(Ready())

    def _train(self, request: Train) -> Answer:
        updates = self._updates(request)
        self.memories = {name: update.memory for name, update in updates.items()}
        addends = {
            name: self._addend(
                name,
                request.round,
                update.summed,
                request.broadcasts[name],
                self._sites_in_round(request, name),
            )
            for name, update in updates.items()
        }
        trees = {name: update.trees for name, update in updates.items() if len(update.trees)}
        smallest_leaves = {name: updates[name].smallest_leaf for name in trees}
        return Answer(Sums(trees=trees), addends, smallest_leaves)

    def _sites_in_round(self, request: Train, training: str) -> tuple[str, ...]:
        return self.study.lineup.trainings[training].fold.training_sites

    def _addend(
        self, training: str, step: str | int, values: Array, weights: Nested, sites: tuple[str, ...]
    ) -> Addend:
        fold = self.study.lineup.trainings[training].fold
        label = (training, step, self._recipe_digests[fold.name])
        return Addend(values, sites, label, digest_of(weights))

    def _keep_predictions(self) -> None:
        self._site.keep_predictions(self._spec.id, self.study.prediction_rows())
