"""The standard gRPC health service, for container probes."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
from grpc_health.v1.health import HealthServicer
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub, add_HealthServicer_to_server

from oncofusion.errors import OncoFusionError


@contextmanager
def health_service(port: int | None) -> Iterator[Callable[[bool], None]]:
    """Serve on loopback, if a port is given. Yields the function that sets the answer."""
    servicer = HealthServicer()

    def report(healthy: bool) -> None:
        servicer.set(
            "", HealthCheckResponse.SERVING if healthy else HealthCheckResponse.NOT_SERVING
        )

    report(False)
    if port is None:
        yield report
        return
    server = grpc.server(ThreadPoolExecutor(1), options=[("grpc.so_reuseport", 0)])
    add_HealthServicer_to_server(servicer, server)
    try:
        server.add_insecure_port(f"127.0.0.1:{port}")
    except RuntimeError:
        raise OncoFusionError(f"The health port {port} is in use.") from None
    server.start()
    try:
        yield report
    finally:
        server.stop(None)


def is_healthy(port: int) -> bool:
    with grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as channel:
        try:
            answer = HealthStub(channel).Check(HealthCheckRequest(), timeout=5)
        except grpc.RpcError:
            return False
    return answer.status == HealthCheckResponse.SERVING
