"""Commands that serve a model, or call one."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import a2dcdr
from a2dcdr.cli.arguments import Json, RootOption, pairs
from a2dcdr.cli.operations import StoreOption
from a2dcdr.cli.output import print_json, print_table
from a2dcdr.errors import UserError
from a2dcdr.object_store import is_uri, located
from a2dcdr.serving.options import CACHE_MEGABYTES, QUEUE, ServerOptions

if TYPE_CHECKING:
    from a2dcdr.serving.calls import Calls


def _pem(name: str, meaning: str) -> object:
    return typer.Option(name, metavar="FILE", exists=True, dir_okay=False, help=meaning)


Certificate = Annotated[Path | None, _pem("--tls-certificate", "This side's certificate, in PEM.")]
Key = Annotated[Path | None, _pem("--tls-key", "That certificate's private key.")]
Authority = Annotated[Path | None, _pem("--tls-ca", "Who must have signed the other side's.")]
User = Annotated[str, typer.Option(help="The user's id.")]
Domain = Annotated[str, typer.Option(help="The items' domain.")]
Server = Annotated[str, typer.Option(metavar="HOST:PORT", help="A running a2dcdr serve.")]
Local = Annotated[
    str | None, typer.Option("--root", metavar="DIR", help="Score in this process instead.")
]
Context = Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="A context feature.")]

_SERVER = "127.0.0.1:8500"


def serve(
    root: RootOption,
    port: Annotated[int, typer.Option(min=0, max=65535, help="For gRPC; 0 picks one.")] = 8500,
    rest_port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="Also serve REST and metrics.")
    ] = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    store: StoreOption = None,
    tf_serving: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Run the dense model there.")
    ] = None,
    workers: Annotated[int | None, typer.Option(min=1, help="Default: one for each core.")] = None,
    queue: Annotated[int, typer.Option(min=0, help="Calls that may wait in a worker.")] = QUEUE,
    cache_mb: Annotated[
        int, typer.Option(min=0, help="A worker's cache of Valkey's rows.")
    ] = CACHE_MEGABYTES,
    certificate: Certificate = None,
    key: Key = None,
    ca: Authority = None,
) -> None:
    """Answer gRPC and REST calls with the serving model, and follow new versions."""
    from a2dcdr.embedding_store.root import Root
    from a2dcdr.serving import workers as processes

    # A typing slip should not have to wait for TensorFlow to load. But a URI is read with it, and
    # the workers could then not be forked.
    if not is_uri(located(root)):
        Root(root).serving()
    options = ServerOptions(
        root, host, port, rest_port, store, tf_serving, cache_mb, queue, certificate, key, ca
    )
    processes.serve(options, workers)


def rank(
    items: Annotated[list[str], typer.Argument(metavar="ITEM...", help="The candidates' ids.")],
    user: User,
    domain: Domain,
    context: Context = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Show the terms that add up to each logit.")
    ] = False,
    server: Server = _SERVER,
    root: Local = None,
    certificate: Certificate = None,
    key: Key = None,
    ca: Authority = None,
    as_json: Json = False,
) -> None:
    """Rank items for a user."""
    with _model(server, root, certificate, key, ca) as model:
        if explain:
            rows = model.explain(user, domain, items, context=pairs(context))
        else:
            ranking = model.rank(user, domain, items, context=pairs(context))
            rows = [{"item_id": item, "ctr": ctr} for item, ctr in ranking]
    (print_json if as_json else print_table)(sorted(rows, key=lambda row: -row["ctr"]))


def recommend(
    user: User,
    domain: Domain,
    top: Annotated[int, typer.Option("--top", "-k", help="How many items.")] = 10,
    context: Context = None,
    server: Server = _SERVER,
    root: Local = None,
    certificate: Certificate = None,
    key: Key = None,
    ca: Authority = None,
    as_json: Json = False,
) -> None:
    """Find a user's best items in a domain's whole catalogue."""
    with _model(server, root, certificate, key, ca) as model:
        best = model.recommend(user, domain, top, context=pairs(context))
    (print_json if as_json else print_table)([{"item_id": item, "ctr": ctr} for item, ctr in best])


def bundle(
    root: RootOption,
    out: Annotated[Path, typer.Option(metavar="DIR", help="A base path for TF Serving.")],
    version: Annotated[int | None, typer.Option(help="Default: the serving one.")] = None,
) -> None:
    """Write a SavedModel with its tables inside, for TF Serving on its own."""
    print(f"Wrote {a2dcdr.export_bundle(root, out, version)}.")


@contextmanager
def _model(
    server: str, root: str | None, certificate: Path | None, key: Path | None, ca: Path | None
) -> Iterator["Calls"]:
    import grpc

    try:
        tls = {"certificate": certificate, "key": key, "ca": ca}
        with a2dcdr.Ranker(root) if root else a2dcdr.Client(server, 60, **tls) as model:
            yield model
    except grpc.RpcError as error:
        raise UserError(
            f"{server} did not answer ({error.code().name}). Is a2dcdr serve running there? "
            "It takes some seconds to start. To score without a server, use --root."
        ) from None
