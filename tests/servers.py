"""Real Valkey or Redis processes on loopback, and certificates for them and for the service."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import valkey

PLACES = os.pathsep.join([os.environ["PATH"], str(Path(sys.prefix, "servers", "bin"))])


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(check, seconds=60):
    """Waits until `check` gives something true without raising."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            if found := check():
                return found
            assert time.monotonic() < deadline, "It never came true."
        except Exception:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.05)


class Node:
    def __init__(self, folder, *options):
        self.port = free_port()
        self.url, self.folder = f"valkey://127.0.0.1:{self.port}", folder / str(self.port)
        self.folder.mkdir(parents=True)
        self.client = valkey.Valkey("127.0.0.1", self.port)
        self._options = options
        self.start()

    def start(self):
        programs = (shutil.which(name, path=PLACES) for name in ("valkey-server", "redis-server"))
        program = next(filter(None, programs), None)
        assert program, "valkey-server is missing. Run make servers."
        line = [program, "--bind", "127.0.0.1", "--port", self.port, "--save", "", *self._options]
        line += ["--repl-diskless-sync-delay", 0]
        self.process = subprocess.Popen(
            list(map(str, line)), cwd=self.folder, stdout=subprocess.DEVNULL
        )
        eventually(lambda: socket.create_connection(("127.0.0.1", self.port)).close() is None)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()


@contextmanager
def cluster(folder, replicas=0):
    """Three primaries, then a replica for each of the first `replicas` of them."""
    with ExitStack() as stack:
        nodes, buses = [], [free_port() for _ in range(3 + replicas)]
        for bus in buses:
            options = ["--cluster-enabled", "yes", "--cluster-port", bus]
            nodes.append(
                stack.enter_context(Node(folder, *options, "--cluster-node-timeout", 1500))
            )
        send = [node.client.execute_command for node in nodes]
        for number, (first, last) in enumerate([(0, 5460), (5461, 10922), (10923, 16383)]):
            send[number]("CLUSTER", "ADDSLOTSRANGE", first, last)
            send[number]("CLUSTER", "SET-CONFIG-EPOCH", number + 1)
        for other in send[1:]:
            other("CLUSTER", "MEET", "127.0.0.1", nodes[0].port, buses[0])
        for primary, replica in zip(send, send[3:], strict=False):
            name = primary("CLUSTER", "MYID")
            eventually(lambda r=replica, n=name: r("CLUSTER", "REPLICATE", n))
        eventually(lambda: all(b"state:ok" in each("CLUSTER", "INFO") for each in send))
        eventually(lambda: all(e("CLUSTER", "NODES").count(b"slave") == replicas for e in send))
        eventually(lambda: all(n.client.info()["master_link_status"] == "up" for n in nodes[3:]))
        yield nodes


def certificate(folder, name):
    """A self-signed certificate for 127.0.0.1, which is its own authority, and its key."""
    files = folder / f"{name}.crt", folder / f"{name}.key"
    line = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"
    names = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
    outputs = ["-out", files[0], "-keyout", files[1]]
    subprocess.run([*line.split(), *names, *outputs], check=True, capture_output=True)
    return files
