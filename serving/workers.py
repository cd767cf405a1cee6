"""`serve`: worker processes on shared ports, restarted if they die.

This process loads neither TensorFlow nor gRPC, which could not be forked.
"""

import gc
import logging
import math
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path

from a2dcdr.errors import UserError
from a2dcdr.serving.options import ServerOptions

logger = logging.getLogger(__name__)

_SECONDS_BETWEEN_STARTS = 5


def serve(options: ServerOptions, count: int | None = None) -> None:
    """Runs until SIGINT or SIGTERM. Call it from the main thread of a process of its own."""
    stop, cores = _on_signal(), _places(count)
    with reserved(options) as options, tempfile.TemporaryDirectory() as scratch:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = scratch
        workers = [_start(options, Path(scratch), core) for core in cores]
        try:
            versions = [_await(*worker) for worker in workers]
            logger.info("Serving version %d on %s", versions[0], options.address(options.port))
            if options.rest_port is not None:
                logger.info("REST and metrics on %s", options.address(options.rest_port))
            started = -math.inf
            while not stop.wait(0.5):
                for number, (process, news) in enumerate(workers):
                    if process.is_alive() or time.monotonic() < started + _SECONDS_BETWEEN_STARTS:
                        continue
                    logger.error("%s Restarting it.", _last_words(process, news))
                    for gauges in Path(scratch).glob(f"gauge_live*_{process.pid}.db"):
                        gauges.unlink()
                    workers[number] = _start(options, Path(scratch), cores[number])
                    started = time.monotonic()
        finally:
            for process, _ in workers:
                process.terminate()
            for process, _ in workers:
                process.join()


@contextmanager
def reserved(options: ServerOptions) -> Iterator[ServerOptions]:
    """Holds the ports for our own workers to share, and gives the numbers chosen for zeros."""
    ports: dict[str, int] = {}
    with ExitStack() as stack:
        for name in ("port", "rest_port"):
            if (port := getattr(options, name)) is None:
                continue
            try:
                if port in ports.values():
                    raise OSError
                family, *_, address = socket.getaddrinfo(
                    options.host, port, type=socket.SOCK_STREAM
                )[0]
                # Sharing is asked for only afterwards, or another server would get half the calls.
                with socket.create_server(address, family=family) as probe:
                    address = probe.getsockname()
                holder = stack.enter_context(socket.socket(family))
                holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
                holder.bind(address)
            except OSError:
                raise UserError(
                    f"Cannot listen on {options.address(port)}: it is in use, or not this "
                    f"machine's. Choose another --{name.replace('_', '-')} or --host."
                ) from None
            ports[name] = address[1]
        yield replace(options, **ports)  # type: ignore[arg-type]


def _places(count: int | None) -> Sequence[int | None]:
    """Each worker's core, if there is one worker for each. A container may have a smaller quota."""
    cores = sorted(os.sched_getaffinity(0))
    if count is None:
        count = len(cores)
        with suppress(OSError, ValueError):
            quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
            count = min(count, -(-quota // period))
    return cores if count == len(cores) else [None] * count


def _start(
    options: ServerOptions, scratch: Path, core: int | None
) -> tuple[BaseProcess, Connection]:
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=_work, args=(options, scratch, core, theirs, os.getpid()))
    process.start()
    theirs.close()
    return process, ours


def _await(process: BaseProcess, news: Connection) -> int:
    try:
        version = news.recv()
    except EOFError:
        version = _last_words(process, news)
    if isinstance(version, str):
        raise UserError(version)
    return version


def _last_words(process: BaseProcess, news: Connection) -> str:
    process.join()
    with suppress(EOFError):
        while True:
            if isinstance(message := news.recv(), str):
                return f"A worker could not start: {message}"
    return f"A worker ended with status {process.exitcode}."


def _work(
    options: ServerOptions, scratch: Path, core: int | None, news: Connection, parent: int
) -> None:
    stop = _on_signal()
    # oneDNN keeps a compiled kernel for each shape in each thread, which comes to gigabytes.
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
    if core is not None:  # A call passes through several threads, which is quickest on one core.
        os.sched_setaffinity(0, [core])
    gc.disable()
    try:
        from a2dcdr.serving.server import listening

        with listening(options, scratch) as service:
            gc.freeze()  # A collection that walks all of TensorFlow's objects takes 100 ms.
            gc.enable()
            news.send(service.deployment.entry.version)
            while not stop.wait(0.2) and os.getppid() == parent:
                pass
    except (UserError, OSError) as error:
        news.send(str(error))
        sys.exit(1)


def _on_signal() -> threading.Event:
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    return stop
