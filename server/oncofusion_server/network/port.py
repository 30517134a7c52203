"""The public port: four fleet routes, for enrolled keys only."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress

from google.protobuf.message import DecodeError
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from oncofusion.protocol.wire import MAX_BODY_BYTES, PROTOCOL_HEADER, PROTOCOL_VERSION
from oncofusion_server.home.home import CoordinatorHome
from oncofusion_server.network.link import Link, claimed_key, require_signature

_SECONDS_A_PULL_WAITS = 10
_MAX_SMALL_BODY_BYTES = 2**12


class PublicPort:
    def __init__(self, home: CoordinatorHome) -> None:
        self._home = home
        self._loop = asyncio.get_running_loop()
        self._mail: dict[int, asyncio.Event] = defaultdict(asyncio.Event)
        self.link = link = Link(self._wake)
        self.last_seen: dict[str, float] = {}
        handlers = {
            "activate-node": link.activate,
            "send-node-heartbeat": link.heartbeat,
            "pull-messages": link.pull,
            "push-messages": link.push,
        }
        self.app = Starlette(
            routes=[
                Route(f"/v1/fleet/{path}", self._endpoint(handler), methods=["POST"])
                for path, handler in handlers.items()
            ]
        )
        self.app.router.redirect_slashes = False

    def _wake(self, node: int) -> None:
        self._loop.call_soon_threadsafe(lambda: self._mail.pop(node, asyncio.Event()).set())

    def _endpoint(
        self, handler: Callable[[str, bytes], bytes]
    ) -> Callable[[Request], Awaitable[Response]]:
        most = MAX_BODY_BYTES if handler == self.link.push else _MAX_SMALL_BODY_BYTES

        async def respond(request: Request) -> Response:
            key = self._admit(request, most)
            try:
                body = await request.body()
                content = handler(key, body)
            except DecodeError, ClientDisconnect:
                raise HTTPException(400) from None
            if handler == self.link.pull and not content:
                with suppress(TimeoutError):
                    mail = self._mail[self.link.node(key)]
                    await asyncio.wait_for(mail.wait(), _SECONDS_A_PULL_WAITS)
                self._require_enrolled(key)
                content = handler(key, body)
            return Response(content, media_type="application/protobuf")

        return respond

    def _admit(self, request: Request, most: int) -> str:
        key = claimed_key(request)
        self._require_enrolled(key)
        require_signature(request, key)
        if request.headers.get(PROTOCOL_HEADER) != str(PROTOCOL_VERSION):
            raise HTTPException(426)
        length = request.headers.get("content-length", "")
        if "transfer-encoding" in request.headers or not length.isdecimal() or int(length) > most:
            raise HTTPException(413)
        self.last_seen[key] = time.time()
        return key

    def _require_enrolled(self, key: str) -> None:
        if key not in self._home.members().keys.values():
            raise HTTPException(403)
