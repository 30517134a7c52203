"""An HTTPS proxy to one loopback port, which can delay its bytes or be cut."""

import select
import socket
import socketserver
import threading
import time
from collections import deque
from contextlib import contextmanager, suppress


class _Tunnel(socketserver.StreamRequestHandler):
    def handle(self):
        proxy, target = self.server, self.rfile.readline().split()[1].decode()
        while self.rfile.readline().strip():
            pass
        if proxy.cut.is_set() or target != f"127.0.0.1:{proxy.allowed_port}":
            self.wfile.write(b"HTTP/1.1 502 Bad Gateway\r\n\r\n")
            return
        with suppress(OSError), socket.create_connection(("127.0.0.1", proxy.allowed_port)) as far:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other, in_flight = {self.connection: far, far: self.connection}, deque()
            while not proxy.cut.is_set():
                for ready in select.select(other, [], [], 0.005)[0]:
                    if not (chunk := ready.recv(2**20)):
                        return
                    in_flight.append((time.monotonic() + proxy.delay, other[ready], chunk))
                while in_flight and in_flight[0][0] <= time.monotonic():
                    _, end, chunk = in_flight.popleft()
                    end.sendall(chunk)
                    proxy.carried += len(chunk)


@contextmanager
def proxy_to(port, delay=0.0):
    """`delay` is in seconds, each way."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Tunnel) as proxy:
        proxy.allowed_port, proxy.delay, proxy.cut, proxy.carried = (
            port,
            delay,
            threading.Event(),
            0,
        )
        proxy.url = f"http://127.0.0.1:{proxy.server_address[1]}"
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.cut.set()
            proxy.shutdown()
