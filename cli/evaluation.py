"""The offline evaluation job."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

import a2dcdr
from a2dcdr.cli.arguments import BadRowsFile, Config, Json, Logs, RootOption, pairs
from a2dcdr.cli.output import print_json, print_metrics, print_table, printable
from a2dcdr.errors import UserError

logger = logging.getLogger(__name__)

THRESHOLD_MISSED = 3


def evaluate(
    logs: Logs,
    root: RootOption,
    since: Annotated[
        str | None,
        typer.Option(metavar="DATE", help="Earlier rows are history. Default: those trained on."),
    ] = None,
    version: Annotated[
        int | None, typer.Option(metavar="N", help="Default: the serving version.")
    ] = None,
    by: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Columns of the log to slice by.")
    ] = None,
    against_version: Annotated[
        int | None, typer.Option(metavar="N", help="Compare with this version.")
    ] = None,
    against_root: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="Compare with its model, such as an own-domain baseline."),
    ] = None,
    arm: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Test the lift of an experiment's arms.")
    ] = None,
    control: Annotated[
        str | None, typer.Option(metavar="ARM", help='Default: "control", or the first by name.')
    ] = None,
    minimum: Annotated[
        list[str] | None,
        typer.Option("--min", metavar="METRIC=VALUE", help="Exit with 3 below this, as auc=0.7."),
    ] = None,
    maximum: Annotated[
        list[str] | None,
        typer.Option("--max", metavar="METRIC=VALUE", help="Exit with 3 above this."),
    ] = None,
    predictions: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Write each event's score.")
    ] = None,
    bad_rows: BadRowsFile = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Write the HTML report.")
    ] = None,
    config: Config = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="How to read this log: columns.label=y."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Score a log with a published model: metrics, slices, comparisons and experiments."""
    from a2dcdr.steps.evaluated_log import says_how_to_read

    settings = a2dcdr.Settings.load(config, pairs(overrides))
    for name in pairs(overrides):
        if not says_how_to_read(name.split(".")[0]):
            raise UserError(f"evaluate takes the model's own {name}. Set only how to read the log.")
    findings = a2dcdr.evaluate(
        logs,
        root,
        since,
        predictions,
        settings=settings,
        version=version,
        by=[name.strip() for names in by or () for name in names.split(",") if name.strip()],
        against_root=against_root,
        against_version=against_version,
        arm=arm,
        control=control,
        minimum=pairs(minimum),
        maximum=pairs(maximum),
        report=report,
        bad_rows=bad_rows,
    )
    (print_json if as_json else _print_findings)(findings)
    if left_out := findings["training_events_left_out"]:
        logger.info("The metrics leave out %s events from before training ended.", f"{left_out:,}")
    if seen := findings["events_in_training_period"]:
        logger.warning(
            "%s of these events are from the period that the model trained on, which flatters it.",
            f"{seen:,}",
        )
    if report:
        logger.info("Wrote the report to %s.", report)
    if thresholds := findings.get("thresholds"):
        if not thresholds["met"]:
            logger.error("Failed: %s.", thresholds["reason"])
            raise typer.Exit(THRESHOLD_MISSED)
        logger.info("Passed: %s.", thresholds["reason"])


def _print_findings(findings: Mapping[str, Any]) -> None:
    from a2dcdr.evaluation.findings import conclusions

    print_metrics(findings)
    for dimension, values in findings["slices"].items():
        print()
        print_table(
            [
                {"domain": domain, f"by {dimension}": value, **figures["domains"][domain]}
                for domain in findings["domains"]
                for value, figures in values.items()
                if domain in figures["domains"]
            ]
        )
    if comparison := findings.get("comparison"):
        print()
        print_table(
            [
                {"domain": domain, "metric": metric, **change}
                for domain, figures in comparison["domains"].items()
                for metric, change in figures.items()
                if metric != "events"
            ]
        )
        if left_out := comparison["events_left_out"]:
            print(f"Left out: {left_out:,} events from a period that either model trained on.")
    if experiment := findings.get("experiment"):
        print()
        print_table(
            [
                {"domain": domain, "arm": arm, **figures}
                for domain, part in [("(all)", experiment), *experiment["domains"].items()]
                for arm, figures in part["arms"].items()
            ]
        )
        print(
            f"Left out: {experiment['users_in_several_arms']:,} users in several arms, "
            f"and {experiment['events_without_arm']:,} events with no arm."
        )
    if sentences := [printable(sentence) for _, sentence in conclusions(findings)]:
        print("", *sentences, sep="\n")
