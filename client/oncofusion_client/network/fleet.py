"""Flower's fleet protocol, from the site's end. All of Flower's private names are here."""

import ssl
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime

import httpx
from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.common.constant import SYSTEM_TIME_TOLERANCE, TIMESTAMP_TOLERANCE
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto import fleet_pb2, heartbeat_pb2
from flwr.supercore.protobuf.client import ProtobufRequestContext
from flwr.supercore.task_identity import TaskIdentity
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor
from google.protobuf.message import DecodeError
from google.protobuf.message import Message as Proto

from oncofusion.errors import OncoFusionError
from oncofusion.protocol.wire import (
    MAX_BODY_BYTES,
    PROTOCOL_HEADER,
    PROTOCOL_VERSION,
    ProtocolMismatchError,
)
from oncofusion.security.enrolment import Invitation
from oncofusion.security.identity import Identity, fingerprint


class LinkError(OncoFusionError):
    """The coordinator cannot be used just now. The message says why, and what to do."""


class Fleet:
    def __init__(self, invitation: Invitation, identity: Identity) -> None:
        trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        trust.minimum_version = ssl.TLSVersion.TLSv1_3
        trust.load_verify_locations(cadata=invitation.authority)
        self.address = invitation.address
        self._identity = identity
        self._signer = NodeAuthHttpInterceptor(identity.key, identity.key.public_key())
        self._http = httpx.Client(
            base_url=f"https://{self.address}/v1/fleet/",
            verify=trust,
            timeout=httpx.Timeout(30, connect=10),
            headers={PROTOCOL_HEADER: str(PROTOCOL_VERSION), "accept-encoding": "identity"},
        )
        self.clock_lead = 0.0  # of this machine over the coordinator's, in seconds

    def activate(self) -> None:
        request = fleet_pb2.ActivateNodeRequest(public_key=self._identity.public.encode())
        self._call("activate-node", request, fleet_pb2.ActivateNodeResponse)

    def heartbeat(self) -> None:
        request = heartbeat_pb2.SendNodeHeartbeatRequest()
        self._call("send-node-heartbeat", request, heartbeat_pb2.SendNodeHeartbeatResponse)

    def serve_one(self, app: ClientApp) -> None:
        """Wait a few seconds for a message, and answer it. An unanswered one comes again."""
        request = fleet_pb2.PullMessagesRequest()
        for proto in self._call(
            "pull-messages", request, fleet_pb2.PullMessagesResponse
        ).messages_list:
            run = proto.metadata.run_id
            node = proto.metadata.dst_node_id
            TaskIdentity.run_id = run
            TaskIdentity.task_id = run
            TaskIdentity.node_id = node
            try:
                reply: Message = app(
                    message_from_proto(proto), Context(run, node, {}, RecordDict(), {})
                )
            except ValueError, TypeError, KeyError:
                raise LinkError("The coordinator sent a malformed message.") from None
            answer = fleet_pb2.PushMessagesRequest(messages_list=[message_to_proto(reply)])
            self._call("push-messages", answer, fleet_pb2.PushMessagesResponse)

    def _call[ProtoT: Proto](self, path: str, proto: Proto, kind: type[ProtoT]) -> ProtoT:
        request = self._http.build_request("POST", path, content=proto.SerializeToString())
        try:
            response = self._signer.intercept(
                ProtobufRequestContext(path, proto, request),
                lambda context: self._http.send(context.request, stream=True),
            )
            try:
                self._require_success(response)
                return kind.FromString(b"".join(response.iter_raw()))
            finally:
                response.close()
        except httpx.HTTPError as error:
            raise LinkError(self._explain(error)) from None
        except DecodeError:
            raise LinkError("The coordinator sent a malformed message.") from None

    def _require_success(self, response: httpx.Response) -> None:
        version = response.headers.get(PROTOCOL_HEADER)
        if version and version != str(PROTOCOL_VERSION):
            raise ProtocolMismatchError(version)
        if date := response.headers.get("date"):
            with suppress(ValueError):
                self.clock_lead = time.time() - parsedate_to_datetime(date).timestamp() - 1
        if response.status_code == httpx.codes.FORBIDDEN:
            raise LinkError(
                "The coordinator does not accept this site's key, "
                f"{fingerprint(self._identity.public)}. It was never enrolled, or was revoked."
            )
        if response.status_code == httpx.codes.UNAUTHORIZED:
            raise LinkError(
                f"The coordinator refused this site's signature. This clock differs from the "
                f"coordinator's by {self.clock_lead:+.0f} s, and may be at most "
                f"{SYSTEM_TIME_TOLERANCE} s ahead or {TIMESTAMP_TOLERANCE} s behind. Use NTP."
            )
        if response.status_code != httpx.codes.OK:
            raise LinkError(f"The coordinator answered with HTTP status {response.status_code}.")
        length = response.headers.get("content-length", "")
        if (
            "transfer-encoding" in response.headers
            or not length.isdecimal()
            or int(length) > MAX_BODY_BYTES
        ):
            raise LinkError(
                f"The coordinator sent a message of no size, or over {MAX_BODY_BYTES >> 20} MB."
            )

    def _explain(self, error: httpx.HTTPError) -> str:
        text = str(error) or type(error).__name__
        if isinstance(error, httpx.ProxyError):
            return f"The proxy would not connect to {self.address} ({text}). Check HTTPS_PROXY."
        if "CERTIFICATE_VERIFY_FAILED" not in text:
            return (
                f"No connection to {self.address} ({text}). Is the coordinator running, and does "
                "the firewall or HTTPS_PROXY allow this port outward?"
            )
        if "expired" in text or "not yet valid" in text:
            return (
                "The coordinator's certificate is not valid by this machine's clock. If the date "
                "here is right, the coordinator must run `oncofusion coordinator renew`."
            )
        if "mismatch" in text:
            return f"The certificate is not for {self.address.host}. Ask for a new invitation."
        return (
            f"The certificate at {self.address} is not from the consortium that this site joined. "
            "A proxy that inspects TLS must exempt this address."
        )
