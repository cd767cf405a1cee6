"""Commands that train a model."""

import logging
from dataclasses import asdict
from typing import Annotated

import typer

import a2dcdr
from a2dcdr.cli.arguments import (
    Config,
    ContextFeatures,
    ItemFeatures,
    Json,
    Logs,
    Overrides,
    RootOption,
    pairs,
)
from a2dcdr.cli.operations import StoreOption
from a2dcdr.cli.output import print_json, print_metrics

logger = logging.getLogger(__name__)

NOT_PUBLISHED = 3


def train(
    context: typer.Context,
    root: RootOption,
    logs: Logs = [],  # noqa: B006
    config: Config = None,
    item_features: ItemFeatures = None,
    context_features: ContextFeatures = None,
    eval_since: Annotated[
        str | None,
        typer.Option(metavar="DATE", help="Hold out events from then on. Default: the last tenth."),
    ] = None,
    seed: int | None = None,
    store: StoreOption = None,
    no_switch: Annotated[
        bool, typer.Option("--no-switch", help="Publish, but leave the switch to promote.")
    ] = False,
    retry: Annotated[
        bool, typer.Option("--retry", help="Also take events that were set aside.")
    ] = False,
    afresh: Annotated[
        bool, typer.Option("--afresh", help="Train a new model on all the logs' events.")
    ] = False,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    from a2dcdr.data_tools.logs import sources

    flags = {
        "item_features": item_features,
        "context_features": context_features,
        "eval_since": eval_since,
        "seed": seed,
    }
    given = {name: value for name, value in flags.items() if value is not None}
    settings = a2dcdr.Settings.load(config, pairs(overrides) | given)
    # A typing slip should not have to wait for TensorFlow to load.
    paths = [] if retry and not logs else sources(logs)
    start = a2dcdr.run if context.info_name == "run" else a2dcdr.fit
    outcome = start(
        paths, root, settings, store=store, switch=not no_switch, retry=retry, afresh=afresh
    )
    if as_json:
        print_json(asdict(outcome))
    elif outcome.metrics:
        print_metrics(outcome.metrics)
    if outcome.report:
        logger.info("Report: %s", outcome.report)
    reason = outcome.gate["reason"]
    if outcome.version is not None:
        logger.info("Published version %d in %s: %s.", outcome.version, root, reason)
    elif outcome.gate["outcome"] == "nothing_new":
        logger.info("Nothing to do: %s.", reason)
    else:
        logger.error("Not published: %s.", reason)
        raise typer.Exit(NOT_PUBLISHED)
