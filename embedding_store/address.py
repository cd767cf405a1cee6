"""Which store a root uses. A password is kept apart from its URL, and is never stored or shown."""

import os
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from a2dcdr.embedding_store.file_store import FileStore
from a2dcdr.embedding_store.manifest import Manifest
from a2dcdr.embedding_store.root import Root
from a2dcdr.embedding_store.row_cache import RowCache
from a2dcdr.embedding_store.store import Store
from a2dcdr.errors import UserError

FILES = "files"
PASSWORD_VARIABLE = "A2DCDR_STORE_PASSWORD"
_READ_SECONDS, _WRITE_SECONDS = 0.5, 30.0
_SCHEMES = ("valkey", "valkeys", "redis", "rediss")
_OPTIONS = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")


def without_password(url: str) -> tuple[str, str | None]:
    """The URL as it may be stored and shown, and the password that it held."""
    if url == FILES:
        return url, None
    try:
        parts = urlsplit(url.strip())
        options = dict(parse_qsl(parts.query))
        password = options.pop("password", None) or unquote(parts.password or "") or None
        valid = parts.scheme in _SCHEMES and parts.hostname and parts.port != 0
        valid = valid and not parts.fragment and set(options) <= set(_OPTIONS)
        # Some tools take a lone word before the @ for the password.
        valid = valid and (not parts.username or parts.password is not None)
        valid = valid and (parts.path.strip("/") or "0").isdecimal()
    except ValueError:
        valid = False
    if not valid:  # The message must not repeat the URL.
        raise UserError(
            "Expected a store such as valkey://host:6379, valkeys://user:password@host:6379/0 or "
            f"{FILES}. Percent-encode the password, or put it in {PASSWORD_VARIABLE}. "
            f"The options are {', '.join(_OPTIONS)}."
        )
    user, host = f"{parts.username}:@" * bool(parts.username), parts.netloc.rpartition("@")[2]
    clean = parts._replace(netloc=user + host, query=urlencode(options, safe="/"))
    return clean.geturl(), password


def chosen(manifest: Manifest, url: str | None) -> str | None:
    """A root stays with its store unless it is given another. None stands for the files."""
    if url is None:
        return manifest.store
    return None if url == FILES else without_password(url)[0]


def open_store(
    root: Root, manifest: Manifest, url: str | None, cache: RowCache | None = None
) -> Store:
    """`url` is what the user gave, if anything. Only a reader has a `cache`."""
    if (address := chosen(manifest, url)) is None:
        return FileStore(root)
    if manifest.namespace is None:
        raise UserError(f"{root} is not in {address} yet. Load it with a2dcdr sync --store.")
    # The client is slow to import.
    from a2dcdr.embedding_store.valkey_server import Server
    from a2dcdr.embedding_store.valkey_store import ValkeyStore

    password = (url and without_password(url)[1]) or os.environ.get(PASSWORD_VARIABLE) or None
    nodes = manifest.nodes if address == manifest.store else ()
    server = Server(address, password, _READ_SECONDS if cache else _WRITE_SECONDS, nodes)
    return ValkeyStore(root, server, manifest.namespace, cache or RowCache(0))
