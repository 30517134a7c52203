"""Typed questions to the sites, over a Flower Grid."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from typing import TypeVar

from flwr.app import Message
from flwr.serverapp import Grid

from oncofusion.errors import OncoFusionError
from oncofusion.protocol.replies import Reason, Refusal, Sums
from oncofusion.protocol.requests import Calibrate, Contrast, Request, Train
from oncofusion.protocol.wire import encode_request, read_reply, unwrap, wrap
from oncofusion.record import Array, Floats, Record, from_bytes, to_bytes
from oncofusion.security import secure_sum
from oncofusion.storage.records import CheckpointStore
from oncofusion.study.spec import StudySpec

ReplyT = TypeVar("ReplyT", bound=Record)
log = logging.getLogger("oncofusion.coordinator")
_MAX_MALFORMED = 3
_SECONDS_BETWEEN_PROPOSALS = 1.0
_SECONDS_A_MESSAGE_LIVES = 3e8  # a missing site is waited for


class SiteRefusedError(OncoFusionError):
    def __init__(self, site: str, reason: Reason) -> None:
        super().__init__(f"Site {site!r} did not answer: {reason}.")
        self.site, self.reason = site, reason


class _Replies(Record):
    by_site: dict[str, bytes]


class _Totals(Record):
    by_name: dict[str, Floats]


class Consortium:
    """Answers are shelved, so a study that is run again asks only what is still open."""

    def __init__(
        self,
        grid: Grid,
        spec: StudySpec,
        nodes: Mapping[str, int],
        checkpoints: CheckpointStore | None = None,
        on_wait: Callable[[Collection[str]], None] = lambda sites: None,
    ) -> None:
        self.spec, self.checkpoints = spec, checkpoints or CheckpointStore()
        self._grid, self._nodes, self._on_wait = grid, nodes, on_wait

    def ask(
        self,
        requests: Mapping[str, Request],
        kind: type[ReplyT],
        fits: Callable[[str, ReplyT], bool] = lambda site, reply: True,
    ) -> dict[str, ReplyT]:
        """One exchange. Replies come back in the order of the sites' names."""
        step = next(iter(requests.values())).kind
        if saved := self.checkpoints.get(step, _Replies):
            return {site: _open(content, kind) for site, content in saved.by_site.items()}
        replies = self._exchange(requests, kind, fits)
        self.checkpoints.put(
            step, _Replies(by_site={site: to_bytes(replies[site]) for site in replies})
        )
        return replies

    def add(
        self, requests: Mapping[str, Contrast | Train | Calibrate], sizes: Mapping[str, int]
    ) -> tuple[dict[str, Array], dict[str, list[Array]]]:
        """The secure sum of each vector that `sizes` names, and the sites' trees."""
        step = next(iter(requests.values())).kind
        if saved := self.checkpoints.get(step, _Totals):
            return saved.by_name, {}

        def fits(site: str, reply: Sums) -> bool:
            return vectors_fit(reply.vectors, {name: sizes[name] for name in requests[site].summed})

        replies = self._exchange(requests, Sums, fits).values()
        totals = totals_of([reply.vectors for reply in replies], sizes)
        if step != "train":  # training keeps its own checkpoint
            self.checkpoints.put(step, _Totals(by_name=totals))
        return totals, {
            name: [reply.trees[name] for reply in replies if name in reply.trees] for name in sizes
        }

    def _exchange(
        self,
        requests: Mapping[str, Request],
        kind: type[ReplyT],
        fits: Callable[[str, ReplyT], bool],
    ) -> dict[str, ReplyT]:
        replies: dict[str, ReplyT] = {}
        due, pending = dict.fromkeys(requests, 0.0), dict[str, str]()
        malformed = Counter[str]()
        while len(replies) < len(requests):
            self._on_wait(requests.keys() - replies.keys())
            for site in [site for site in due if due[site] <= time.monotonic()]:
                del due[site]
                pending[self._send(site, requests[site])] = site
            arrived = list(self._grid.pull_messages(list(pending))) if pending else []
            if not arrived:
                time.sleep(0.05)
            for message in arrived:
                site = pending.pop(message.metadata.reply_to_message_id)
                try:
                    reply = read_reply(unwrap(message))
                except ValueError:
                    reply = None
                if isinstance(reply, kind) and fits(site, reply):
                    replies[site] = reply
                    continue
                due[site] = time.monotonic() + _SECONDS_BETWEEN_PROPOSALS
                if not isinstance(reply, Refusal):
                    log.warning("Site %r sent a malformed reply, which was refused.", site)
                    malformed[site] += 1
                    if malformed[site] == _MAX_MALFORMED:
                        raise OncoFusionError(f"Site {site!r} keeps sending malformed replies.")
                elif reply.reason is not Reason.WAITING:
                    raise SiteRefusedError(site, reply.reason)
        return dict(sorted(replies.items()))

    def _send(self, site: str, request: Request) -> str:
        content = wrap(encode_request(self.spec, request))
        message = Message(content, self._nodes[site], "query", ttl=_SECONDS_A_MESSAGE_LIVES)
        [message_id] = self._grid.push_messages([message])
        return message_id


def vectors_fit(vectors: Mapping[str, Array], sizes: Mapping[str, int]) -> bool:
    expected = {name: (size + secure_sum.CHECK_WORDS,) for name, size in sizes.items()}
    return {name: vector.shape for name, vector in vectors.items()} == expected


def totals_of(by_site: list[dict[str, Array]], names: Collection[str]) -> dict[str, Array]:
    """Each name's secure sum, over the sites that have a vector of that name."""
    try:
        return {
            name: secure_sum.total([vectors[name] for vectors in by_site if name in vectors])
            for name in names
        }
    except ValueError:
        raise OncoFusionError("The sites' masks do not cancel, so a reply is corrupt.") from None


def _open(content: bytes, kind: type[ReplyT]) -> ReplyT:
    return kind.model_validate(from_bytes(content))
