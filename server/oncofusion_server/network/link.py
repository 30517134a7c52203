"""Flower's SuperLink state and node authentication. All of Flower's private names are here.

Flower's own routes are not served: they let a node post requests to other nodes, and share a port
with an open control API.
"""

import base64
import threading
from collections.abc import Callable, Iterable
from functools import partial
from typing import cast
from uuid import uuid4

from flwr.app import Context, Message, RecordDict
from flwr.common.constant import NOOP_FLWR_AID, SUPERLINK_NODE_ID
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto import fleet_pb2, heartbeat_pb2
from flwr.server.superlink.linkstate import InMemoryLinkState, LinkStateFactory
from flwr.supercore.constant import (
    FLEET_HTTP_PUBLIC_KEY_HEADER,
    FLWR_IN_MEMORY_DB_NAME,
    NOOP_FEDERATION_ID,
    TaskType,
)
from flwr.supercore.object_store import ObjectStoreFactory
from flwr.supercore.task_identity import TaskIdentity
from flwr.superlink.federation import NoOpFederationManager
from flwr.superlink.grid.inmemory_grid import InMemoryGrid
from flwr.superlink.routers.fleet.node_auth import authenticate_node
from starlette.requests import Request

from oncofusion.protocol.wire import unwrap, wrap

_FOREVER = 1e300  # a site that is away is waited for, so Flower must never count it as lost


def claimed_key(request: Request) -> str:
    try:
        return base64.b64decode(request.headers.get(FLEET_HTTP_PUBLIC_KEY_HEADER, "")).decode()
    except ValueError:
        return ""


def require_signature(request: Request, key: str) -> None:
    """Needs only the headers, so that no stranger's body is ever read."""
    request.state.protobuf_request = fleet_pb2.ActivateNodeRequest(public_key=key.encode())
    authenticate_node(request)


def as_reply_to(message_id: str, reply: Message) -> Message:
    reply.metadata.__dict__["_reply_to_message_id"] = message_id
    return reply


class Link:
    """Calls name a node by its key, once that is authenticated. Bodies are fleet protobufs."""

    def __init__(self, on_message: Callable[[int], None]) -> None:
        self.factory = LinkStateFactory(
            FLWR_IN_MEMORY_DB_NAME,
            NoOpFederationManager(),
            ObjectStoreFactory(FLWR_IN_MEMORY_DB_NAME),
        )
        self._state = cast(InMemoryLinkState, self.factory.state())
        self.run_id = self._state.create_run(
            None, None, None, {}, NOOP_FEDERATION_ID, None, NOOP_FLWR_AID, TaskType.SERVER_APP
        )
        TaskIdentity.run_id = self.run_id
        TaskIdentity.task_id = self.run_id
        TaskIdentity.node_id = SUPERLINK_NODE_ID
        self.on_message = on_message
        self.replied = threading.Condition()

    def context(self) -> Context:
        return Context(self.run_id, SUPERLINK_NODE_ID, {}, RecordDict(), {})

    def node(self, key: str) -> int:
        with self._state.lock:
            node = self._state.get_node_id_by_public_key(key.encode())
            if node is None:
                node = self._state.create_node(NOOP_FLWR_AID, "", key.encode(), _FOREVER)
                self._state.activate_node(node, _FOREVER)
            return node

    def activate(self, key: str, body: bytes) -> bytes:
        return fleet_pb2.ActivateNodeResponse(node_id=self.node(key)).SerializeToString()

    def heartbeat(self, key: str, body: bytes) -> bytes:
        return heartbeat_pb2.SendNodeHeartbeatResponse(success=True).SerializeToString()

    def pull(self, key: str, body: bytes) -> bytes:
        """The oldest unanswered request. A site that asks again has lost the one it was sent."""
        oldest = self._unanswered(key)[:1]
        return fleet_pb2.PullMessagesResponse(
            messages_list=map(message_to_proto, oldest)
        ).SerializeToString()

    def push(self, key: str, body: bytes) -> bytes:
        """Only a reply's content is taken from the site, and only for a request sent to it."""
        for proto in fleet_pb2.PushMessagesRequest.FromString(body).messages_list[:1]:
            try:
                content = unwrap(message_from_proto(proto))
            except ValueError, TypeError, KeyError:
                content = b""
            with self._state.lock:
                for request in self._unanswered(key):
                    if request.metadata.message_id == proto.metadata.reply_to_message_id:
                        reply = Message(wrap(content), reply_to=request)
                        reply.metadata.__dict__["_message_id"] = str(uuid4())
                        self._state.store_message_res(reply)
        with self.replied:
            self.replied.notify_all()
        return fleet_pb2.PushMessagesResponse().SerializeToString()

    def _unanswered(self, key: str) -> list[Message]:
        node = self.node(key)
        state = self._state
        with state.lock:
            return [
                message
                for name, message in state.message_ins_store.items()
                if message.metadata.dst_node_id == node
                and name not in state.message_ins_id_to_message_res_id
            ]


class LinkGrid(InMemoryGrid):
    """One study's Grid. Both directions wake their waiter, so nobody polls."""

    def __init__(self, link: Link) -> None:
        super().__init__(link.factory)
        self.set_run(self.state.get_run_info(run_ids=[link.run_id])[0])
        self._link = link
        self._sent = set[str]()

    def push_messages(self, messages: Iterable[Message]) -> Iterable[str]:
        messages = list(messages)
        ids = list(super().push_messages(messages))
        self._sent.update(ids)
        for message in messages:
            self._link.on_message(message.metadata.dst_node_id)
        return ids

    def pull_messages(self, message_ids: Iterable[str]) -> Iterable[Message]:
        pull = partial(super().pull_messages, list(message_ids))
        with self._link.replied:
            return self._link.replied.wait_for(pull, timeout=0.25)

    def close(self) -> None:
        """Take back the requests that no site has answered."""
        self.state.delete_messages(self._sent)
