"""The paper's experiments."""

from pathlib import Path
from typing import Annotated

import typer

from a2dcdr.cli.arguments import Config, pairs
from a2dcdr.cli.output import print_json


def reproduce(
    data: Annotated[
        Path, typer.Argument(metavar="DATA_DIR", help="Holds sport_cloth/, cloth_sport/ and so on.")
    ],
    pair: Annotated[
        str | None, typer.Option(metavar="NAME", help="One pair, such as sport_cloth.")
    ] = None,
    seeds: Annotated[int, typer.Option(metavar="N", min=1, help="Runs to average.")] = 1,
    recipe: Annotated[str, typer.Option(metavar="NAME", help="tuned or paper.")] = "tuned",
    config: Config = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="Change the recipe, as in width=64."),
    ] = None,
    validation: Annotated[
        bool,
        typer.Option(
            "--validation", help="Test on rows held out of train.txt, to choose settings."
        ),
    ] = False,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Where finished runs and the picture are kept.")
    ] = Path("build/reproduction"),
    as_json: Annotated[
        bool, typer.Option("--json", help="Run our model alone, and print its figures as JSON.")
    ] = False,
) -> None:
    """Run the paper's experiments on its pairs of Amazon categories."""
    from a2dcdr.offline.reproduction.experiments import headline, report
    from a2dcdr.offline.reproduction.pairs import find_pairs, read_pair
    from a2dcdr.offline.reproduction.runs import Runs
    from a2dcdr.offline.settings import GraphSettings

    settings = GraphSettings.recipe(recipe, config, pairs(overrides))
    tasks = [read_pair(data, name) for name in find_pairs(data, pair)]
    if validation:
        tasks = [task.for_validation() for task in tasks]
    runs = Runs(out, seeds)
    if as_json:
        figures = {task.name: headline(task, settings, runs) for task in tasks}
        print_json(figures[tasks[0].name] if pair else figures)
        return
    for part in report(tasks, settings, runs, quoted=not validation):
        print(part, end="\n\n", flush=True)
