"""One worker: the service on its ports, following the root."""

import os
import ssl
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from grpc_health.v1.health_pb2 import HealthCheckResponse

from a2dcdr.errors import UserError
from a2dcdr.serving.grpc_api import HEALTH_NAMES, grpc_server
from a2dcdr.serving.options import ServerOptions
from a2dcdr.serving.rest_api import rest_server
from a2dcdr.serving.service import Service

_DRAIN_SECONDS = 10
_POLL_SECONDS = 0.5
_LOADER_NICENESS = 10


@contextmanager
def listening(options: ServerOptions, scratch: Path) -> Iterator[Service]:
    """Serves on reserved ports until the block ends, then lets running calls finish."""
    tls, service, stop = _tls(options), Service(options, scratch), threading.Event()
    server, checks = grpc_server(service, options)

    def report() -> None:
        status = HealthCheckResponse.SERVING if service.healthy else HealthCheckResponse.NOT_SERVING
        for name in HEALTH_NAMES:
            checks.set(name, status)

    def watch() -> None:
        # Linux gives each thread a priority of its own. Loading a version must yield to calls.
        os.nice(_LOADER_NICENESS)
        while not stop.wait(_POLL_SECONDS):
            service.refresh()
            report()

    report()
    server.start()
    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    with ExitStack() as stack:
        stack.callback(watcher.join)
        stack.callback(lambda: server.stop(_DRAIN_SECONDS).wait())
        if options.rest_port is not None:
            stack.enter_context(rest_server(service, options, tls, _DRAIN_SECONDS))
        stack.callback(server.stop, _DRAIN_SECONDS)  # Both drain at once.
        stack.callback(checks.enter_graceful_shutdown)
        stack.callback(stop.set)
        yield service


def _tls(options: ServerOptions) -> ssl.SSLContext | None:
    """Made even without REST, since gRPC would not say what is wrong with the files."""
    if not options.certificate:
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(options.certificate, options.key, password="")
        if options.client_ca:
            context.load_verify_locations(options.client_ca)
            context.verify_mode = ssl.CERT_REQUIRED
    except OSError as error:
        raise UserError(f"The TLS files must be PEM, and the key not encrypted: {error}.") from None
    return context
