"""The running coordinator: the public port, and a thread for each study that should run."""

import asyncio
import ipaddress
import logging
import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import cast

import uvicorn

from oncofusion.errors import OncoFusionError
from oncofusion.health import health_service
from oncofusion.protocol.wire import PROTOCOL_HEADER, PROTOCOL_VERSION
from oncofusion.security.enrolment import Address
from oncofusion.storage.locks import Flag
from oncofusion_server.app import server_app
from oncofusion_server.home.home import CoordinatorHome, Presence
from oncofusion_server.home.studies import Study
from oncofusion_server.network.link import Link, LinkGrid
from oncofusion_server.network.port import PublicPort
from oncofusion_server.runner import StudyRunner

log = logging.getLogger("oncofusion.coordinator")
_SECONDS_BETWEEN_LOOKS = 0.25


def run_coordinator(home: CoordinatorHome, listen: Address | None, health_port: int | None) -> None:
    with (
        _listen(listen or _default_listening(home.invitation().address)) as listener,
        health_service(health_port) as report_health,
    ):
        asyncio.run(_serve(home, listener, report_health))


def _default_listening(public: Address) -> Address:
    """Loopback for a trial on one machine, and otherwise every interface."""
    try:
        if ipaddress.ip_address(public.host).is_loopback:
            return public
    except ValueError:
        if public.host == "localhost":
            return Address(host="127.0.0.1", port=public.port)
    return Address(host="::" if ":" in public.host else "0.0.0.0", port=public.port)


def _listen(address: Address) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        listener = socket.create_server((address.host, address.port), family=family)
    except OSError as error:
        raise OncoFusionError(f"Cannot listen on {address}: {error.strerror}.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    log.info("Listening on %s.", address)
    return listener


async def _serve(
    home: CoordinatorHome, listener: socket.socket, report_health: Callable[[bool], None]
) -> None:
    port = PublicPort(home)
    config = uvicorn.Config(
        port.app,
        ssl_certfile=home.server_file,
        headers=[(PROTOCOL_HEADER, str(PROTOCOL_VERSION))],
        server_header=False,
        proxy_headers=False,
        ws="none",
        lifespan="off",
        log_level="critical",
        timeout_keep_alive=60,
        timeout_graceful_shutdown=0,
    )
    config.load()
    tls = cast(ssl.SSLContext, config.ssl)
    tls.minimum_version = ssl.TLSVersion.TLSv1_3
    supervisor = _Supervisor(home, port, tls)
    serving = asyncio.create_task(uvicorn.Server(config).serve([listener]))
    report_health(True)
    while not serving.done():
        await asyncio.to_thread(supervisor.look)
        await asyncio.wait([serving], timeout=_SECONDS_BETWEEN_LOOKS)
    serving.result()


class _Supervisor:
    """Follows what commands write to the home."""

    def __init__(self, home: CoordinatorHome, port: PublicPort, tls: ssl.SSLContext) -> None:
        self._home = home
        self._port = port
        self._tls = tls
        self._threads: dict[str, threading.Thread] = {}
        self._files_seen: dict[str, list[int | None]] = {}
        self._certificate_time = _changed_at(home.server_file)
        self._presence: dict[str, float] | None = None
        self._presence_unsaved = Flag(home.folder)

    def look(self) -> None:
        self._follow_certificate()
        self._save_presence()
        for study in Study.all(self._home):
            thread = self._threads.get(study.name)
            watched = (study.order_file, study.status_file, study.deliveries_file)
            files = [_changed_at(path) for path in watched]
            if not (thread and thread.is_alive()) and self._files_seen.get(study.name) != files:
                self._files_seen[study.name] = files
                thread = threading.Thread(
                    target=_conduct, args=[study, self._port.link], daemon=True
                )
                self._threads[study.name] = thread
                thread.start()

    def _follow_certificate(self) -> None:
        path = self._home.server_file
        if self._certificate_time != (changed := _changed_at(path)):
            self._certificate_time = changed
            try:
                self._tls.load_cert_chain(path)
                log.info("Now using the renewed certificate.")
            except OSError:
                log.error("%s: missing or damaged. Run `oncofusion coordinator renew`.", path)

    def _save_presence(self) -> None:
        path = self._home.presence_file
        presence = {key: seen // 5 * 5 for key, seen in dict(self._port.last_seen).items()}
        if presence != self._presence:
            try:
                Presence(last_seen=presence).save(path)
                self._presence = presence
            except OSError:
                self._presence = None  # so that the next look tries again
            self._presence_unsaved.show(self._presence is None)


def _changed_at(path: Path) -> int | None:
    try:
        return path.stat().st_mtime_ns
    except OSError:
        return None


def _conduct(study: Study, link: Link) -> None:
    if not study.has_work():
        if (status := study.status()).state == "damaged":
            log.error("%s", status.reason)
        return
    order = study.order()
    if not study.results.exists():
        log.info("%s is running.", study.name)
    nodes = {site: link.node(key) for site, key in order.spec.sites.items()}
    app = server_app(lambda grid, _: StudyRunner(study, order).conduct(grid, nodes))
    with closing(LinkGrid(link)) as grid:
        app(grid, link.context())
