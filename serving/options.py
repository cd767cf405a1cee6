from dataclasses import dataclass, field
from pathlib import Path

from a2dcdr.errors import UserError

CACHE_MEGABYTES = 256
QUEUE = 64


@dataclass(frozen=True)
class ServerOptions:
    """The queue and the cache are each worker's own."""

    root: str | Path
    host: str = "127.0.0.1"
    port: int = 8500
    rest_port: int | None = None
    store: str | None = field(default=None, repr=False)
    tf_serving: str | None = None
    cache_megabytes: int = CACHE_MEGABYTES
    queue: int = QUEUE
    certificate: Path | None = None
    key: Path | None = None
    client_ca: Path | None = None

    def __post_init__(self) -> None:
        if bool(self.certificate) != bool(self.key) or (self.client_ca and not self.key):
            raise UserError("TLS needs both --tls-certificate and --tls-key.")

    def address(self, port: int) -> str:
        return f"[{self.host}]:{port}" if ":" in self.host else f"{self.host}:{port}"
