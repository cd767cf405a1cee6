"""Commands on logs alone."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from a2dcdr.cli.arguments import (
    BadRowsFile,
    Config,
    ContextFeatures,
    ItemFeatures,
    Json,
    Logs,
    Overrides,
    pairs,
)
from a2dcdr.cli.output import print_json, print_table
from a2dcdr.errors import UserError
from a2dcdr.object_store import on_disk, resolved


def simulate(
    out: Annotated[Path, typer.Argument(help="The CSV file to write.")],
    users: int = 2000,
    days: int = 7,
    seed: int = 0,
) -> None:
    """Write a simulated log of videos and products."""
    from a2dcdr.data_tools import simulator

    print(f"Wrote {simulator.simulate(out, users, days, seed):,} simulated events to {out}.")


def inspect(
    logs: Logs,
    config: Config = None,
    item_features: ItemFeatures = None,
    context_features: ContextFeatures = None,
    overrides: Overrides = None,
    bad_rows: BadRowsFile = None,
    as_json: Json = False,
) -> None:
    """Check every row of a log, and say whether it is fit to train on."""
    from a2dcdr.data_tools.inspection import inspect_logs
    from a2dcdr.data_tools.logs import BadRows, sources
    from a2dcdr.settings import Settings

    flags = {"item_features": item_features, "context_features": context_features}
    given = {name: value for name, value in flags.items() if value is not None}
    settings, files = Settings.load(config, pairs(overrides) | given), sources(logs)
    if bad_rows and on_disk(bad_rows).resolve() in [resolved(source.path) for source in files]:
        raise UserError(f"{bad_rows} is one of the logs. Give --bad-rows another file.")
    left_out = BadRows(bad_rows)
    report = inspect_logs(files, settings, left_out)
    left_out.report()
    (print_json if as_json else _print_inspection)(report)


def _print_inspection(report: Mapping[str, Any]) -> None:
    print(
        "{events:,} events from {first_event} to {last_event}; "
        "{users:,} users, {shared_users:,} of them in both domains.\n".format(**report)
    )
    columns = {}
    for domain, details in report["details"].items():
        lengths = "{median:,} / {p90:,} / {max:,}".format(**details["history_lengths"])
        columns[domain] = {
            **report["domains"][domain],
            "click rate": details["click_rate"]
            if details["click_rate"] is not None
            else "no skips",
            "users": details["users"],
            "events a user (median / p90 / max)": lengths,
            "duplicates": details["duplicates"],
            "first event": details["first_event"],
            "last event": details["last_event"],
            **{
                f"{name} ({feature['kind']})": f"{feature['filled'].get(domain, 0):.0%} filled"
                for name, feature in report["features"].items()
            },
        }
    figures = next(iter(columns.values()))
    print_table([{"": row, **{name: own[row] for name, own in columns.items()}} for row in figures])
    print()
    for warning in report["warnings"]:
        print(f"Warning: {warning}")
    for problem in report["problems"]:
        print(f"Problem: {problem}")
    print("Not fit to train on yet." if report["problems"] else "Fit to train on.")
