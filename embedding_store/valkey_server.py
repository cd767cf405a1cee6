"""A Valkey or Redis server, single or Cluster, behind one way of sending commands."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

import valkey
from valkey.exceptions import (
    AuthenticationError,
    ClusterDownError,
    ReadOnlyError,
    ResponseError,
    ValkeyClusterException,
    ValkeyError,
)

from a2dcdr.embedding_store.address import PASSWORD_VARIABLE
from a2dcdr.errors import StoreError

Command = Sequence[Any]

_MOST_SEEDS = 6
_REPLICA_SECONDS = 30.0
_REST_SECONDS = 0.25  # after a failure, in which calls fail at once


class WrongPassword(StoreError):
    pass


class Server:
    """Connects on first use and after each failure, so it follows restarts and failovers.

    A cluster is reached through any of the `nodes` known to be in it, if the URL's own is down.
    """

    def __init__(
        self, url: str, password: str | None, timeout: float, nodes: Sequence[str]
    ) -> None:
        self.url, self.nodes = url, nodes
        self._options: dict[str, Any] = {
            "password": password,
            "socket_timeout": timeout,
            "socket_connect_timeout": timeout,
        }
        if url.startswith(("valkeys", "rediss")):
            self._options["ssl_check_hostname"] = True  # The client's default is not to.
        self._client: Any = None
        self._failure, self._failed_at = "", -_REST_SECONDS

    @property
    def clustered(self) -> bool:
        with self._reporting() as client:
            return isinstance(client, valkey.ValkeyCluster)

    def connect(self) -> None:
        with self._reporting():
            pass

    def identity(self) -> tuple[int, set[str]]:
        """The database's number, and the primaries' processes."""
        with self._reporting() as client:
            processes = {primary.info("server")["run_id"] for primary in _primaries(client)}
        return int(urlsplit(self.url).path.strip("/") or 0), processes

    def send(self, *commands: Command) -> list[Any]:
        """Sends the commands together. The keys of each must share a slot."""
        with self._reporting() as client:
            pipeline = client.pipeline(transaction=False)
            for command in commands:
                pipeline.execute_command(*command)
            return pipeline.execute()

    def keys(self, pattern: str) -> Iterator[list[bytes]]:
        with self._reporting() as client:
            for primary in _primaries(client):
                cursor = None
                while cursor != 0:
                    cursor, keys = primary.scan(cursor or 0, pattern, 5000)
                    yield keys

    def check_policy(self) -> None:
        with self._reporting() as client:
            for primary in _primaries(client):
                if (policy := primary.info("memory")["maxmemory_policy"]) != "noeviction":
                    raise StoreError(
                        f"{self.url} has maxmemory-policy {policy}, so it could drop rows and "
                        "histories. Set it to noeviction."
                    )

    @contextmanager
    def durably(self) -> Iterator[None]:
        """Ends once every replica has what was written within. Raises if any of it may be lost."""
        with self._reporting() as client:
            primaries = _primaries(client)
            before = [primary.info() for primary in primaries]
        yield
        with self._reporting():
            for primary, start in zip(primaries, before, strict=True):
                self._await_replicas(primary, start)

    def close(self) -> None:
        client, self._client = self._client, None
        if client is not None:
            with suppress(ValkeyError, AttributeError):
                client.close()

    def _await_replicas(self, primary: Any, start: dict[str, Any]) -> None:
        # WAIT would count only the writes of its own connection, and the client pools them.
        state, deadline = primary.info(), time.monotonic() + _REPLICA_SECONDS
        if state["run_id"] != start["run_id"] or state["role"] != "master":
            raise StoreError(f"{self.url} restarted or failed over during the write. Try again.")
        written, expected = state["master_repl_offset"], start["connected_slaves"]
        while True:
            replicas = [state[f"slave{i}"] for i in range(state.get("connected_slaves", 0))]
            ready = sum(r["state"] == "online" and r["offset"] >= written for r in replicas)
            if ready >= max(expected, len(replicas)):
                return
            if time.monotonic() > deadline:
                raise StoreError(f"A replica of {self.url} is not keeping up. Try again.")
            time.sleep(0.02)
            state = primary.info("replication")

    @contextmanager
    def _reporting(self) -> Iterator[Any]:
        if time.monotonic() - self._failed_at < _REST_SECONDS:
            raise StoreError(self._failure)
        try:
            self._client = client = self._client or self._connect()
            yield client
        except (ValkeyError, ValkeyClusterException, OSError) as error:
            # The client quotes the command, which may hold a user's id.
            cause = str(error).rpartition("caused error: ")[2].rstrip(".")[:300]
            if refused := isinstance(error, AuthenticationError):
                cause += f". Give the password in the URL or in {PASSWORD_VARIABLE}"
            message = f"The store {self.url} cannot be used: {cause}."
            # A server that refuses a write, as when it is full, can still be read.
            if not isinstance(error, ResponseError) or isinstance(error, ClusterDownError):
                self._client, self._failure, self._failed_at = None, message, time.monotonic()
            elif isinstance(error, ReadOnlyError):  # Its address may lead to a new primary by now.
                self._client = None
            raise (WrongPassword if refused else StoreError)(message) from None

    def _connect(self) -> Any:
        parts = urlsplit(self.url)
        user = "".join(parts.netloc.rpartition("@")[:2])
        others = (parts._replace(netloc=user + node).geturl() for node in self.nodes)
        *urls, last = dict.fromkeys([self.url, *others])
        for url in urls:
            with suppress(valkey.ConnectionError, valkey.TimeoutError):
                return self._connect_through(url)
        return self._connect_through(last)

    def _connect_through(self, url: str) -> Any:
        client: Any = valkey.Valkey.from_url(url, **self._options)
        if client.info("cluster")["cluster_enabled"]:
            client.close()
            client = valkey.ValkeyCluster.from_url(
                url, cluster_error_retry_attempts=1, **self._options
            )
            hosts = (
                (f"[{n.host}]" if ":" in n.host else n.host, n.port) for n in client.get_nodes()
            )
            self.nodes = sorted(f"{host}:{port}" for host, port in hosts)[:_MOST_SEEDS]
        return client


def _primaries(client: Any) -> list[Any]:
    if isinstance(client, valkey.ValkeyCluster):
        return [client.get_valkey_connection(node) for node in client.get_primaries()]
    return [client]
