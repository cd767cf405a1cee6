"""The offline evaluation job."""

import logging
from pathlib import Path
from typing import Annotated

import typer

import a2dcdr
from a2dcdr.cli.arguments import Json, Logs, RootOption, pairs
from a2dcdr.cli.output import print_json, print_metrics
from a2dcdr.errors import UserError

logger = logging.getLogger(__name__)


def evaluate(
    logs: Logs,
    root: RootOption,
    since: Annotated[
        str | None, typer.Option(metavar="DATE", help="Earlier rows serve as history only.")
    ] = None,
    predictions: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Write each event's score.")
    ] = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="columns.NAME=VALUE", help="This log's column names."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Score a log with the serving model, and print exact AUC overall and by domain."""
    settings = a2dcdr.Settings.load(None, pairs(overrides))
    if others := settings.model_fields_set - {"columns"}:
        raise UserError(f"evaluate takes the model's own {min(others)}. Only columns can be set.")
    report = a2dcdr.evaluate(
        logs, root, since, predictions, settings.columns if overrides else None
    )
    (print_json if as_json else print_metrics)(report)
    if seen := report["events_in_training_period"]:
        logger.warning(
            "%s of these events are from the period that the model trained on. "
            "Use --since to leave them out.",
            f"{seen:,}",
        )
