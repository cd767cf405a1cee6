"""Commands that serve a model, or call one."""

import logging
import signal
import threading
from typing import Annotated

import typer

from a2dcdr.cli.arguments import Json, RootOption, pairs
from a2dcdr.cli.output import print_json, print_table
from a2dcdr.errors import UserError

logger = logging.getLogger(__name__)


def serve(
    root: RootOption,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8500,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
) -> None:
    """Answer gRPC Predict calls with the serving model."""
    from a2dcdr.embedding_store.root import Root

    Root(root).serving()  # A typing slip should not have to wait for TensorFlow to load.
    from a2dcdr.serving.ranker import Ranker
    from a2dcdr.serving.server import listening

    ranker, stop = Ranker(Root(root)), threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    with listening(ranker, host, port) as address:
        logger.info("Serving version %d on %s", ranker.number, address)
        while not stop.wait(0.5):  # A signal that lands on another thread does not end a wait.
            pass


def rank(
    items: Annotated[list[str], typer.Argument(metavar="ITEM...", help="The candidates' ids.")],
    user: Annotated[str, typer.Option(help="The user's id.")],
    domain: Annotated[str, typer.Option(help="The candidates' domain.")],
    server: Annotated[str, typer.Option(metavar="HOST:PORT")] = "127.0.0.1:8500",
    context: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="A context feature.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Rank items for a user, by calling a running server."""
    import grpc

    from a2dcdr.serving.client import Client

    try:
        with Client(server) as client:
            ranking = client.rank(user, domain, items, context=pairs(context))
    except grpc.RpcError as error:
        raise UserError(
            f"{server} did not rank the items ({error.code().name}). Is a2dcdr serve running there?"
        ) from None
    (print_json if as_json else print_table)([{"item_id": i, "ctr": ctr} for i, ctr in ranking])
