"""Flower's own SuperLink and SuperNodes on loopback, with TLS and node keys."""

import os
import signal
import socket
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
)

from oncofusion.security.identity import Identity
from oncofusion_server.home import certificates
from support.loopback import environment, free_port, wait_until


@contextmanager
def stock_flower(root: Path, node_configs: list[str]) -> Iterator[Callable[..., str]]:
    """Yields a function that runs an app folder with `flwr run`, and returns its output."""
    root.mkdir(parents=True)
    address, processes = f"127.0.0.1:{free_port()}", []
    key, authority = certificates.new_authority()
    (root / "ca.crt").write_text(authority)
    (root / "server.pem").write_bytes(certificates.issue(key, authority, "127.0.0.1"))
    (root / "config.toml").write_text(
        f'[superlink]\ndefault = "lab"\n[superlink.lab]\naddress = "{address}"\n'
        f'root-certificates = "{root / "ca.crt"}"\n'
    )
    env = environment(
        FLWR_HOME=str(root), FLWR_TELEMETRY_ENABLED="0", FLWR_DISABLE_UPDATE_CHECK="1"
    )

    def launch(line: str, port: int | str, *more: str) -> None:
        with (root / f"{port}.log").open("w") as log:
            words = [*line.split(), "--host", "127.0.0.1", "--port", str(port), *more]
            processes.append(
                subprocess.Popen(words, cwd=root, env=env, stdout=log, stderr=log, process_group=0)
            )

    def flwr(*arguments) -> str:
        words = ["flwr", *map(str, arguments)]
        done = subprocess.run(
            words, cwd=root, env=env, capture_output=True, text=True, timeout=3600
        )
        if done.returncode:
            raise RuntimeError(done.stdout + done.stderr)
        return done.stdout + done.stderr

    try:
        port = int(address.split(":")[1])
        launch(
            "flower-superlink --ssl-ca-certfile ca.crt --ssl-certfile server.pem --ssl-keyfile "
            "server.pem --enable-supernode-auth --disable-runtime-dependency-installation",
            port,
        )
        wait_until(lambda: _listens(port))
        for index, config in enumerate(node_configs):
            node = Identity().key
            private = node.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption())
            public = node.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH)
            (root / f"node{index}").write_bytes(private)
            (root / f"node{index}.pub").write_bytes(public)
            flwr("supernode", "register", f"node{index}.pub", "lab")
            launch(
                f"flower-supernode --superlink {address} --root-certificates ca.crt "
                f"--auth-supernode-private-key node{index}",
                free_port(),
                "--node-config",
                config,
            )
        yield lambda app, config: flwr("run", app, "lab", "--stream", "--run-config", config)
    finally:
        for process in processes:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
