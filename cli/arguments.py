"""Arguments that several commands take."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from a2dcdr.errors import UserError

Logs = Annotated[
    list[str],
    typer.Argument(
        metavar="LOG...",
        help="CSV, TSV, JSON Lines, Parquet or TFRecord files, folders or globs, local or URIs. "
        "DOMAIN=LOG gives all of its events that domain.",
    ),
]
ItemFeatures = Annotated[
    str | None, typer.Option(metavar="A,B", help="Columns that describe the item.")
]
ContextFeatures = Annotated[
    str | None, typer.Option(metavar="A,B", help="Columns that describe the request.")
]
RootOption = Annotated[
    str, typer.Option("--root", metavar="DIR", help="The model's folder or URI.")
]
BadRowsFile = Annotated[
    Path | None,
    typer.Option(metavar="FILE.csv", help="Save the rows that max_bad_share leaves out."),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Config = Annotated[Path | None, typer.Option(metavar="FILE", help="A TOML file of settings.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="Any setting, such as model.width=128."),
]


def pairs(assignments: Sequence[str] | None) -> dict[str, str]:
    parsed = {}
    for assignment in assignments or ():
        name, equals, value = assignment.partition("=")
        if not equals:
            raise UserError(f'Expected NAME=VALUE, got "{assignment}".')
        parsed[name.strip()] = value.strip()
    return parsed
