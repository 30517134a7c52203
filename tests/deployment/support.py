"""A plan, a planted marker, and an HTTPS proxy that can be cut."""

import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

MARKER = "zqmarkerqz"
PLAN = "training = {rounds = 12, local_steps = 4, members = 3, learning_rate = 0.02}\n"
SHORT_PLAN = 'models = ["logistic"]\ntraining = {rounds = 2, members = 2}\n'


class _Tunnel(socketserver.StreamRequestHandler):
    def handle(self):
        target = self.rfile.readline().split()[1].decode()
        while self.rfile.readline().strip():
            pass
        if self.server.cut.is_set() or target != f"127.0.0.1:{self.server.allowed_port}":
            self.wfile.write(b"HTTP/1.1 502 Bad Gateway\r\n\r\n")
            return
        with (
            suppress(OSError),
            socket.create_connection(("127.0.0.1", self.server.allowed_port)) as far,
        ):
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {self.connection: far, far: self.connection}
            while not self.server.cut.is_set():
                for ready in select.select(other, [], [], 0.02)[0]:
                    if not (chunk := ready.recv(2**16)):
                        return
                    other[ready].sendall(chunk)
                    self.server.carried += len(chunk)


@contextmanager
def proxy_to(port):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Tunnel) as proxy:
        proxy.allowed_port, proxy.cut, proxy.carried = port, threading.Event(), 0
        proxy.url = f"http://127.0.0.1:{proxy.server_address[1]}"
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield proxy
        proxy.cut.set()
        proxy.shutdown()
