"""Typed questions to the sites, over a Flower Grid."""

from collections.abc import Mapping
from typing import TypeVar

import numpy as np
from flwr.app import Message
from flwr.serverapp import Grid

from oncofusion.errors import OncoFusionError
from oncofusion.messages.replies import Refusal, Sums
from oncofusion.messages.requests import Request
from oncofusion.messages.wire import Envelope, read_reply, unwrap, wrap
from oncofusion.record import Array, Record, to_bytes
from oncofusion.spec import StudySpec

ReplyT = TypeVar("ReplyT", bound=Record)


class Consortium:
    def __init__(self, grid: Grid, spec: StudySpec, nodes: Mapping[str, int]) -> None:
        self.spec = spec
        self._grid, self._nodes = grid, nodes

    def ask(self, requests: Mapping[str, Request], kind: type[ReplyT]) -> dict[str, ReplyT]:
        """One exchange. Replies come back in the order of the sites' names."""
        messages = (
            Message(wrap(self._seal(request)), self._nodes[site], "query")
            for site, request in requests.items()
        )
        answers = {
            reply.metadata.src_node_id: unwrap(reply)
            for reply in self._grid.send_and_receive(messages)
        }
        return {site: _open(site, answers[self._nodes[site]], kind) for site in sorted(requests)}

    def add(self, requests: Mapping[str, Request], sizes: Mapping[str, int]) -> dict[str, Array]:
        """The total, over its sites, of each vector that `sizes` names."""
        totals = {name: np.zeros(size, np.float32) for name, size in sizes.items()}
        for reply in self.ask(requests, Sums).values():
            for name, vector in reply.vectors.items():
                totals[name] += vector
        return totals

    def _seal(self, request: Request) -> bytes:
        return to_bytes(Envelope(study=self.spec.id, spec_digest=self.spec.digest, request=request))


def _open(site: str, content: bytes, kind: type[ReplyT]) -> ReplyT:
    try:
        reply = read_reply(content)
    except ValueError:
        raise OncoFusionError(f"Site {site!r} sent a malformed reply.") from None
    if isinstance(reply, Refusal):
        raise OncoFusionError(f"Site {site!r} did not answer: {reply.reason}.")
    if not isinstance(reply, kind):
        raise OncoFusionError(f"Site {site!r} answered another question than the one asked.")
    return reply
