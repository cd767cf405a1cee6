"""Commands that train a model, or report on one."""

import logging
from dataclasses import asdict
from typing import Annotated

import typer

import a2dcdr
from a2dcdr.cli.arguments import Config, Json, Logs, Overrides, RootOption, pairs
from a2dcdr.cli.output import print_json, print_metrics, print_table
from a2dcdr.errors import UserError

logger = logging.getLogger(__name__)

NOT_PUBLISHED = 3


def train(
    context: typer.Context,
    logs: Logs,
    root: RootOption,
    config: Config = None,
    item_features: Annotated[
        str | None, typer.Option(metavar="A,B", help="Columns that describe the item.")
    ] = None,
    context_features: Annotated[
        str | None, typer.Option(metavar="A,B", help="Columns that describe the request.")
    ] = None,
    eval_since: Annotated[
        str | None,
        typer.Option(metavar="DATE", help="Hold out events from then on. Default: the last tenth."),
    ] = None,
    seed: int | None = None,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    from a2dcdr.data_tools.logs import log_paths

    flags = {
        "item_features": item_features,
        "context_features": context_features,
        "eval_since": eval_since,
        "seed": seed,
    }
    given = {name: value for name, value in flags.items() if value is not None}
    settings = a2dcdr.Settings.load(config, pairs(overrides) | given)
    paths = log_paths(logs)  # A typing slip should not have to wait for TensorFlow to load.
    outcome = (a2dcdr.run if context.info_name == "run" else a2dcdr.fit)(paths, root, settings)
    if as_json:
        print_json(asdict(outcome))
    else:
        print_metrics(outcome.metrics)
    if outcome.version is None:
        logger.error("Not published: %s.", outcome.gate["reason"])
        raise typer.Exit(NOT_PUBLISHED)
    logger.info("Published version %d in %s: %s.", outcome.version, root, outcome.gate["reason"])


def status(root: RootOption, as_json: Json = False) -> None:
    """List the published versions."""
    from a2dcdr.embedding_store.root import Root

    if not root.is_dir():
        raise UserError(f"{root} is not a folder.")
    manifest = Root(root).status()
    if as_json:
        print_json(manifest)
    elif not manifest["versions"]:
        print("No version has been published.")
    else:
        print_table(
            [
                {
                    "version": entry["version"],
                    "serving": "yes" if entry["version"] == manifest["serving"] else "",
                    **{name: entry[name] for name in ("published", "first_event", "eval_since")},
                    "auc": entry["metrics"]["auc"],
                }
                for entry in manifest["versions"]
            ]
        )
