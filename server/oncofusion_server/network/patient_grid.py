"""A Grid on which a site with a full disk is only slow to answer."""

from collections.abc import Iterable
from dataclasses import dataclass

from flwr.app import Message, RecordDict
from flwr.serverapp import Grid
from flwr.supercore.run import Run

from oncofusion.protocol.refusal import Reason, Refusal
from oncofusion.protocol.wire import unwrap
from oncofusion.record import to_bytes
from oncofusion_server.network.backoff import Backoff
from oncofusion_server.network.link import as_reply_to

_CANNOT_WRITE = to_bytes(Refusal(reason=Reason.STORAGE))


@dataclass
class _Question:
    message: Message
    sent_as: str | None  # None until it is sent again
    backoff: Backoff | None = None  # None unless the site has refused it


class PatientGrid(Grid):
    """Asks that site again until it can write. The other sites' replies need not be repeated."""

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._questions: dict[str, _Question] = {}  # by the id that the caller knows

    def full_nodes(self) -> set[int]:
        return {
            question.message.metadata.dst_node_id
            for question in self._questions.values()
            if question.backoff
        }

    def push_messages(self, messages: Iterable[Message]) -> Iterable[str]:
        ids = []
        for message in messages:
            [message_id] = self._grid.push_messages([message])
            self._questions[message_id] = _Question(message, message_id)
            ids.append(message_id)
        return ids

    def pull_messages(self, message_ids: Iterable[str]) -> Iterable[Message]:
        first_ids = {}
        for first_id in message_ids:
            question = self._questions[first_id]
            if not question.sent_as and question.backoff and question.backoff.is_due():
                [question.sent_as] = self._grid.push_messages([_copy(question.message)])
            if question.sent_as:
                first_ids[question.sent_as] = first_id
        replies = []
        for reply in self._grid.pull_messages(list(first_ids)) if first_ids else ():
            first_id = first_ids[reply.metadata.reply_to_message_id]
            if unwrap(reply) == _CANNOT_WRITE:
                question = self._questions[first_id]
                question.sent_as = None
                question.backoff = question.backoff or Backoff()
                question.backoff.failed()
            else:
                del self._questions[first_id]
                replies.append(as_reply_to(first_id, reply))
        return replies

    # The rest is the other Grid's own.

    def set_run(self, run: Run) -> None:
        self._grid.set_run(run)

    @property
    def run(self) -> Run:
        return self._grid.run

    def create_message(
        self,
        content: RecordDict,
        message_type: str,
        dst_node_id: int,
        group_id: str,
        ttl: float | None = None,
    ) -> Message:
        return self._grid.create_message(content, message_type, dst_node_id, group_id, ttl)

    def get_node_ids(self) -> Iterable[int]:
        return self._grid.get_node_ids()

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> Iterable[Message]:
        return self._grid.send_and_receive(messages, timeout=timeout)


def _copy(message: Message) -> Message:
    """Flower takes each message only once."""
    sent = message.metadata
    return Message(message.content, sent.dst_node_id, sent.message_type, ttl=sent.ttl)
