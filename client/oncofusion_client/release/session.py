"""One study's steps at one site: in order, each once, and held to what they declare."""

import secrets
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import Self

from oncofusion.models import declaration_of
from oncofusion.privacy.accounting import Charge
from oncofusion.protocol.exchange import Reply, Request, Summed, Sums
from oncofusion.protocol.exchanges.consent import PROPOSE
from oncofusion.protocol.menu import AnyExchange, steps_of
from oncofusion.protocol.refusal import Reason
from oncofusion.record import NestedField, Record, to_bytes
from oncofusion.security.secure_sum import new_secret
from oncofusion.storage.records import UnreadableError, restart_advice
from oncofusion.study.plan import RegimeName
from oncofusion.study.spec import StudySpec
from oncofusion_client.release.exact.regime import ExactRegime
from oncofusion_client.release.keyring import Keyring
from oncofusion_client.release.private.regime import PrivateRegime
from oncofusion_client.release.refusal import RefusedError
from oncofusion_client.release.regime import Answer, Regime
from oncofusion_client.release.site import Site

_REGIMES: dict[RegimeName, type[ExactRegime | PrivateRegime]] = {
    RegimeName.EXACT: ExactRegime,
    RegimeName.PRIVATE: PrivateRegime,
}


@dataclass(frozen=True)
class Release:
    kind: str
    content: bytes
    details: dict[str, object]  # for the audit log


class Journal(Record):
    """Saved before each reply leaves, so that no crash lets a step be answered twice."""

    spec: StudySpec
    mask_secret: bytes
    step: str = PROPOSE.kind
    round: int = 0
    request_digest: str = ""
    reply_kind: str = ""
    reply: bytes = b""
    release: str = ""  # names the reply in the ledger
    charges: list[Charge] = []
    memories: dict[str, NestedField] = {}  # of each running training


class Session:
    def __init__(self, site: Site, journal: Journal, cores: Executor) -> None:
        self.spec = journal.spec
        self.mask_secret = journal.mask_secret
        self._site = site
        self._journal = journal
        self._cores = cores
        self._checkpoints = site.checkpoints(self.spec.id)
        self._keyring = Keyring(self.spec, site.name, self.mask_secret)
        self._steps = steps_of(self.spec, site.name)

    @classmethod
    def begin(cls, site: Site, spec: StudySpec, cores: Executor) -> Self:
        session = cls(site, Journal(spec=spec, mask_secret=new_secret()), cores)
        session._regime  # noqa: B018 - data that do not fit the plan fail before any site spends
        session._checkpoints.put("journal", session._journal)
        return session

    @classmethod
    def resume(cls, site: Site, study: str, cores: Executor) -> Self | None:
        journal = site.checkpoints(study).get("journal", Journal)
        return cls(site, journal, cores) if journal else None

    @property
    def finished(self) -> bool:
        return self._journal.step == self._steps[-1].kind

    def answer(self, request: Request, digest: str) -> Release:
        """A request that comes again, with the same `digest`, gets the same bytes."""
        is_repeat = digest == self._journal.request_digest
        if not is_repeat:
            self._advance(request, digest)
        journal = self._journal
        details: dict[str, object] = {"repeat": True} if is_repeat else {}
        if self._steps_done[-1].in_rounds:
            details["round"] = journal.round + 1
        if journal.charges:
            # After the journal, so that a crash here resends this very reply, and charges it then.
            self._site.ledger.charge(journal.release, self.spec.id, journal.charges)
            charges = [charge.model_dump() for charge in journal.charges]
            details |= {"release": journal.release, "charges": charges}
        return Release(journal.reply_kind, journal.reply, details)

    def _advance(self, request: Request, digest: str) -> None:
        exchange = self._next_step(request)
        regime = self._regime
        regime.memories = self._journal.memories
        if exchange.sets_state:
            regime.adopt(request)
            self._checkpoints.put(exchange.kind, request)
        answer = regime.handlers()[exchange.request](request)
        self._require_as_declared(exchange, answer)
        reply = self._masked(answer)
        journal = Journal(
            spec=self.spec,
            mask_secret=self.mask_secret,
            step=exchange.kind,
            round=request.round_index,
            request_digest=digest,
            reply_kind=reply.kind,
            reply=to_bytes(reply),
            release=secrets.token_hex(16),
            charges=regime.check_release(reply),
            memories=regime.memories if exchange.in_rounds else {},
        )
        self._checkpoints.put("journal", journal)
        self._journal = journal

    def _next_step(self, request: Request) -> AnyExchange:
        done = self._steps_done
        if request.round_index:
            is_in_turn = request.round_index == self._journal.round + 1
            expected = done[-1:] if is_in_turn else []
        else:
            ahead = self._steps[len(done) :]
            expected = ahead[: 1 + len([*takewhile(lambda step: step.is_optional, ahead)])]
        for step in expected:
            if step.kind == request.kind:
                return step
        raise RefusedError(
            Reason.OUTSIDE_PLAN,
            f"A {request.kind} request repeats a step, skips one, or exceeds the plan.",
        )

    def _require_as_declared(self, exchange: AnyExchange, answer: Answer) -> None:
        """The operator approved what the exchange and each model declare, and nothing else."""
        reply = answer.reply
        is_summed = isinstance(reply, Summed)
        has_own_vectors = isinstance(reply, Summed) and reply.vectors
        if (
            type(reply) is not exchange.reply
            or has_own_vectors
            or (answer.addends and not is_summed)
        ):
            raise RefusedError(Reason.UNDECLARED, f"Not the reply to a {exchange.kind} request.")
        if not (exchange.in_rounds and isinstance(reply, Sums)):
            return
        for name, addend in answer.addends.items():
            model = self._regime.study.lineup.trainings[name].model
            declared = declaration_of(model)
            if name in reply.trees and not declared.grows_trees:
                raise RefusedError(Reason.UNDECLARED, f"{model} declares no unmasked trees.")
            if len(addend.values) and not declared.adds_sums:
                raise RefusedError(Reason.UNDECLARED, f"{model} declares no sums.")
        for name in reply.trees:
            if answer.smallest_leaves.get(name, 0) < self.spec.plan.minimum_group_size:
                raise RefusedError(Reason.SMALL_GROUP, f"A leaf of {name} was held back.")

    def _masked(self, answer: Answer) -> Reply:
        if not answer.addends:
            return answer.reply
        vectors = {name: self._keyring.mask(addend) for name, addend in answer.addends.items()}
        return answer.reply.changed(vectors=vectors)

    @property
    def _steps_done(self) -> list[AnyExchange]:
        kinds = [step.kind for step in self._steps]
        return self._steps[: kinds.index(self._journal.step) + 1]

    @cached_property
    def _regime(self) -> Regime:
        regime = _REGIMES[self.spec.plan.regime](self.spec, self._site, self._keyring, self._cores)
        for step in self._steps_done:
            if step.sets_state:
                regime.adopt(self._kept_request(step))
        return regime

    def _kept_request(self, step: AnyExchange) -> Request:
        if request := self._checkpoints.get(step.kind, step.request):
            return request
        raise UnreadableError(
            f"{self._site.output_folder(self.spec.id)}: the {step.kind} request is missing. "
            + restart_advice(self.spec.id)
        )
