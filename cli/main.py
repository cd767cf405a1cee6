import io
import sys
from typing import Annotated

import typer

from a2dcdr.cli import (
    data,
    evaluation,
    operations,
    output,
    reproduce,
    schedulers,
    serving,
    training,
    worker,
)
from a2dcdr.errors import UserError
from a2dcdr.process import collect_rarely, suit_small_machine

app = typer.Typer(
    help="Cross-domain click prediction: from two feeds' logs to a served model.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(data.simulate)
app.command()(data.inspect)
app.command()(training.run)
app.command()(training.fit)
app.command()(worker.worker)
app.command()(evaluation.evaluate)
app.command()(operations.status)
app.command()(operations.rollback)
app.command()(operations.promote)
app.command()(operations.forget)
app.command()(operations.sync)
app.command()(serving.serve)
app.command()(serving.rank)
app.command()(serving.recommend)
export = typer.Typer(help="Write files for other systems.", no_args_is_help=True)
export.command()(serving.bundle)
export.command()(schedulers.airflow)
export.command()(schedulers.kubeflow)
app.add_typer(export, name="export")
app.command()(reproduce.reproduce)


def _print_release(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"a2dcdr {version('a2dcdr')}")
        raise typer.Exit


@app.callback()
def options(
    context: typer.Context,
    verbose: Annotated[
        bool, typer.Option("--verbose", help="Show the logs of TensorFlow, TFX and Beam.")
    ] = False,
    _release: Annotated[
        bool, typer.Option("--version", callback=_print_release, help="Print a2dcdr's version.")
    ] = False,
) -> None:
    output.set_up_logging(verbose)
    suit_small_machine()
    if context.invoked_subcommand != "serve":  # Rarer collections are longer ones.
        collect_rarely()


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A locale's encoding may not hold a log's names.
        sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)
    try:
        app(prog_name="a2dcdr")
    except UserError as error:
        sys.exit(str(error))
    except OSError as error:
        sys.exit(f"{error.filename}: {error.strerror}." if error.filename else str(error))
