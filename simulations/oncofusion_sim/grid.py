"""A Flower Grid in the coordinator's process, with no SuperLink. Messages cross as bytes."""

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from uuid import uuid4

from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.common.constant import SUPERLINK_NODE_ID
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto.message_pb2 import Message as MessageProto
from flwr.serverapp import Grid
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity

RUN_ID = 1
Carrier = Callable[[bytes], Future[bytes]]  # takes a message to a node, and brings the reply


def empty_context(node_id: int = SUPERLINK_NODE_ID) -> Context:
    return Context(RUN_ID, node_id, {}, RecordDict(), {})


class InProcessGrid(Grid):
    def __init__(self, carriers: Mapping[int, Carrier]) -> None:
        set_identity(RUN_ID, SUPERLINK_NODE_ID)
        self._carriers = carriers
        self._run = Run.create_empty(RUN_ID)
        self._pending: dict[str, Future[bytes]] = {}

    def set_run(self, run: Run) -> None:
        self._run = run

    @property
    def run(self) -> Run:
        return self._run

    def create_message(
        self,
        content: RecordDict,
        message_type: str,
        dst_node_id: int,
        group_id: str,
        ttl: float | None = None,
    ) -> Message:
        return Message(content, dst_node_id, message_type, ttl=ttl, group_id=group_id)

    def get_node_ids(self) -> Iterable[int]:
        return list(self._carriers)

    def push_messages(self, messages: Iterable[Message]) -> Iterable[str]:
        ids = []
        for message in messages:
            proto = message_to_proto(message)
            proto.metadata.message_id = uuid4().hex
            ids.append(proto.metadata.message_id)
            self._pending[ids[-1]] = self._carriers[proto.metadata.dst_node_id](
                proto.SerializeToString()
            )
        return ids

    def pull_messages(self, message_ids: Iterable[str]) -> Iterable[Message]:
        """Waits for at least one reply, so that callers need not poll."""
        ids = list(message_ids)
        wait([self._pending[key] for key in ids], return_when=FIRST_COMPLETED)
        return [_parse(self._pending.pop(key).result()) for key in ids if self._pending[key].done()]

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> Iterable[Message]:
        return [
            _parse(self._pending.pop(key).result(timeout)) for key in self.push_messages(messages)
        ]


def deliver(app: ClientApp, content: bytes) -> bytes:
    """The node's half."""
    message = _parse(content)
    node = message.metadata.dst_node_id
    set_identity(RUN_ID, node)
    return message_to_proto(app(message, empty_context(node))).SerializeToString()


def set_identity(run_id: int, node_id: int) -> None:
    """Flower creates no Message until this process-wide identity is set."""
    TaskIdentity.run_id = run_id
    TaskIdentity.task_id = run_id
    TaskIdentity.node_id = node_id


def _parse(content: bytes) -> Message:
    return message_from_proto(MessageProto.FromString(content))
