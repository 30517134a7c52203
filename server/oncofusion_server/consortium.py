"""Typed questions to the sites, over a Flower Grid."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from flwr.app import Message
from flwr.serverapp import Grid

from oncofusion.errors import OncoFusionError
from oncofusion.models.rounds import Totals
from oncofusion.protocol.exchange import Exchange, Reply, Request, Sums
from oncofusion.protocol.refusal import Reason, Refusal
from oncofusion.protocol.wire import encode_request, read_reply, unwrap, wrap
from oncofusion.record import Array, Floats, Record, from_bytes, to_bytes
from oncofusion.security import secure_sum
from oncofusion.storage.records import CheckpointStore
from oncofusion.study.spec import StudySpec

log = logging.getLogger("oncofusion.coordinator")
_MAX_MALFORMED = 3
_SECONDS_BETWEEN_PROPOSALS = 1.0
_SECONDS_A_MESSAGE_LIVES = 3e8  # a missing site is waited for
_SECONDS_IDLE = 0.05


class SiteRefusedError(OncoFusionError):
    def __init__(self, site: str, reason: Reason) -> None:
        super().__init__(f"Site {site!r} did not answer: {reason}.")
        self.site = site
        self.reason = reason


class _Replies(Record):
    by_site: dict[str, bytes]


class _Totals(Record):
    by_name: dict[str, Floats]


class Sum(NamedTuple):
    size: int
    sites: Collection[str]  # those that add to it


class Consortium:
    """Answers are stored, so a study that is run again asks only what is still open."""

    def __init__(
        self,
        grid: Grid,
        spec: StudySpec,
        nodes: Mapping[str, int],
        checkpoints: CheckpointStore | None = None,
        on_wait: Callable[[Collection[str]], None] = lambda sites: None,
    ) -> None:
        self.spec = spec
        self.checkpoints = checkpoints or CheckpointStore()
        self._grid = grid
        self._nodes = nodes
        self._on_wait = on_wait
        self._times_asked = Counter[str]()

    def sites_asked(self, exchange: Exchange[Request, Reply]) -> list[str]:
        return [site for site in self.spec.sites if exchange.is_asked(self.spec, site)]

    def ask[RequestT: Request, ReplyT: Reply](
        self,
        exchange: Exchange[RequestT, ReplyT],
        requests: Mapping[str, RequestT],
        fits: Callable[[str, ReplyT], bool] = lambda site, reply: True,
    ) -> dict[str, ReplyT]:
        """Replies come back in the order of the sites' names, whatever order they arrive in."""
        name = self._checkpoint_name(exchange.kind)
        if saved := self.checkpoints.get(name, _Replies):
            return {site: _open(content, exchange.reply) for site, content in saved.by_site.items()}
        replies = self._exchange(requests, exchange.reply, fits)
        by_site = {site: to_bytes(reply) for site, reply in replies.items()}
        self.checkpoints.put(name, _Replies(by_site=by_site))
        return replies

    def add[RequestT: Request](
        self,
        exchange: Exchange[RequestT, Sums],
        requests: Mapping[str, RequestT],
        sums: Mapping[str, Sum],
    ) -> Totals:
        """Each secure sum, and the sites' trees. Only the totals are stored."""
        checkpoint = self._checkpoint_name(exchange.kind)
        if saved := self.checkpoints.get(checkpoint, _Totals):
            return Totals(saved.by_name, {})

        def fits(site: str, reply: Sums) -> bool:
            sizes = {name: own.size for name, own in sums.items() if site in own.sites}
            return vectors_fit(reply.vectors, sizes)

        replies = self._exchange(requests, Sums, fits).values()
        totals = totals_of([reply.vectors for reply in replies], sums)
        if not exchange.in_rounds:  # training keeps a checkpoint of its own
            self.checkpoints.put(checkpoint, _Totals(by_name=totals))
        trees = {
            name: [reply.trees[name] for reply in replies if name in reply.trees] for name in sums
        }
        return Totals(totals, trees)

    def _checkpoint_name(self, kind: str) -> str:
        """A study asks in the same order each time that it is run."""
        self._times_asked[kind] += 1
        return f"{kind}-{self._times_asked[kind]}"

    def _exchange[ReplyT: Reply](
        self,
        requests: Mapping[str, Request],
        kind: type[ReplyT],
        fits: Callable[[str, ReplyT], bool],
    ) -> dict[str, ReplyT]:
        replies: dict[str, ReplyT] = {}
        due = dict.fromkeys(requests, 0.0)
        pending = dict[str, str]()
        malformed = Counter[str]()
        while len(replies) < len(requests):
            self._on_wait(requests.keys() - replies.keys())
            for site in [site for site in due if due[site] <= time.monotonic()]:
                del due[site]
                pending[self._send(site, requests[site])] = site
            arrived = list(self._grid.pull_messages(list(pending))) if pending else []
            if not arrived:
                time.sleep(_SECONDS_IDLE)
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


def _open[ReplyT: Reply](content: bytes, kind: type[ReplyT]) -> ReplyT:
    return kind.model_validate(from_bytes(content))
