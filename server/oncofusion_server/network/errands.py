"""One request for many nodes, each of which answers in its own time."""

import time
from collections import defaultdict
from collections.abc import Iterable

from flwr.app import Message
from flwr.serverapp import Grid

from oncofusion.protocol.exchange import Reply
from oncofusion.protocol.wire import read_reply, unwrap, wrap
from oncofusion_server.network.backoff import Backoff

_SECONDS_A_MESSAGE_LIVES = 3e8  # a missing site is waited for
_SECONDS_IDLE = 0.05


class Errands:
    def __init__(self, grid: Grid, request: bytes) -> None:
        self._grid = grid
        self._request = request
        self._pending: dict[str, int] = {}  # the node of each unanswered message
        self._backoffs: dict[int, Backoff] = defaultdict(Backoff)

    def poll(self, nodes: Iterable[int]) -> dict[int, Reply | None]:
        """Ask those of `nodes` whose turn it is, and return what has come. None is malformed.

        A node that has answered is asked again, after a while, as long as it is among `nodes`.
        """
        for node in set(nodes) - set(self._pending.values()):
            if self._backoffs[node].is_due():
                message = Message(wrap(self._request), node, "query", ttl=_SECONDS_A_MESSAGE_LIVES)
                # A stock Grid gives no id for a node that has just left.
                for message_id in filter(None, self._grid.push_messages([message])):
                    self._pending[message_id] = node
        replies: dict[int, Reply | None] = {}
        for message in self._grid.pull_messages(list(self._pending)) if self._pending else ():
            node = self._pending.pop(message.metadata.reply_to_message_id)
            self._backoffs[node].failed()
            try:
                replies[node] = read_reply(unwrap(message))
            except ValueError:
                replies[node] = None
        if not replies:
            time.sleep(_SECONDS_IDLE)
        return replies
