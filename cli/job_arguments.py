"""The arguments that say what to train, which `run`, `fit` and the schedulers' exports share."""

import functools
import inspect
import json
from collections.abc import Callable
from typing import Annotated, Any

import typer

from a2dcdr.cli.arguments import (
    Config,
    ContextFeatures,
    ItemFeatures,
    Logs,
    Overrides,
    RootOption,
    pairs,
)
from a2dcdr.cli.operations import StoreOption
from a2dcdr.errors import UserError
from a2dcdr.job import Job


def _job(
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
    settings_json: Annotated[
        str, typer.Option(metavar="JSON", help="Settings as one JSON object.", show_default=False)
    ] = "{}",
    beam_arg: Annotated[
        list[str] | None,
        typer.Option(metavar="ARG", help="An argument for Beam, such as --runner=FlinkRunner."),
    ] = None,
) -> Job:
    from a2dcdr.settings import Options, Settings

    flags = {
        "item_features": item_features,
        "context_features": context_features,
        "eval_since": eval_since,
        "seed": seed,
    }
    try:
        given = {**json.loads(settings_json)}
    except (ValueError, TypeError):
        raise UserError("Expected a JSON object after --settings-json.") from None
    given |= pairs(overrides) | {name: value for name, value in flags.items() if value is not None}
    if config and settings_json != "{}":
        raise UserError("Give --config or --settings-json, not both.")
    options = Options(switch=not no_switch, retry=retry, afresh=afresh)
    return Job(logs, str(root), Settings.load(config, given), options, store, beam_arg or [])


def taking_a_job(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command all of a job's arguments in place of its first parameter."""
    shared = inspect.signature(_job).parameters
    _, *own = inspect.signature(command).parameters.values()

    @functools.wraps(command, assigned=("__name__", "__doc__"))
    def with_job(**arguments: Any) -> None:
        command(_job(**{name: arguments.pop(name) for name in shared}), **arguments)

    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*shared.values(), *own)]
    with_job.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_job.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_job
