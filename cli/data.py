"""Commands on logs alone."""

from pathlib import Path
from typing import Annotated

import typer

from a2dcdr.cli.arguments import Config, Json, Logs, Overrides, pairs
from a2dcdr.cli.output import print_json, print_table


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
    logs: Logs, config: Config = None, overrides: Overrides = None, as_json: Json = False
) -> None:
    """Check a log's rows, and count its events, users and items."""
    from a2dcdr.data_tools.logs import LogFormat, log_paths, read_logs
    from a2dcdr.data_tools.survey import survey
    from a2dcdr.settings import Settings

    log_format = LogFormat(Settings.load(config, pairs(overrides)).columns)
    summary = survey(read_logs(log_paths(logs), log_format)).summary()
    if as_json:
        print_json(summary)
        return
    print(
        "{events:,} events from {first_event} to {last_event}; "
        "{users:,} users, {shared_users:,} of them in both domains.".format(**summary)
    )
    print_table([{"domain": name, **counts} for name, counts in summary["domains"].items()])
