"""Commands that look after a root between runs."""

from typing import Annotated

import typer

import a2dcdr
from a2dcdr.cli.arguments import Json, RootOption
from a2dcdr.cli.output import print_json, print_table
from a2dcdr.errors import UserError
from a2dcdr.object_store import exists, located
from a2dcdr.object_store import status as status_of

StoreOption = Annotated[
    str | None,
    typer.Option(metavar="URL", help="valkey://HOST:PORT, or files. Default: the root's own."),
]


def status(root: RootOption, as_json: Json = False) -> None:
    """List the published versions, and the events that are waiting or set aside."""
    from a2dcdr.embedding_store.root import Root

    if not exists(place := located(root)) or not status_of(place).is_folder:
        raise UserError(f"{root} is not a folder.")
    if as_json:
        print_json(Root(root).status())
        return
    manifest = Root(root).manifest()
    if not manifest.versions:
        print("No version has been published.")
        return
    print_table(
        [
            {
                "version": entry.version,
                "serving": "yes" if entry.version == manifest.serving else "",
                "kept": "" if entry.collected else "yes",
                **entry.model_dump(include={"parent", "published", "first_event", "last_event"}),
                "new_events": entry.new_events,
                "auc": entry.metrics["auc"],
                **{name: entry.tables.get(name) for name in ("rows", "items", "row_bytes")},
            }
            for entry in manifest.versions
        ]
    )
    print(f"The store is {manifest.store or 'the files in the root'}.")
    for former in manifest.former_stores:
        waiting = " Recorded events wait there for a2dcdr sync." if former.has_events else ""
        print(f"The root left keys that begin with {former.namespace} in {former.url}.{waiting}")
    if manifest.unlearned:
        print("\nNot learned. The next run takes those that are waiting, and --retry the others:")
        print_table([span.model_dump(exclude={"refusals"}) for span in manifest.unlearned])


def rollback(root: RootOption, store: StoreOption = None) -> None:
    """Return to the version before the serving one, and set that one's events aside."""
    print(f"Version {a2dcdr.rollback(root, store)} is serving.")


def promote(
    root: RootOption,
    version: Annotated[int | None, typer.Argument(help="Default: the newest.")] = None,
    store: StoreOption = None,
) -> None:
    """Make a published version the serving one."""
    print(f"Version {a2dcdr.promote(root, version, store)} is serving.")


def sync(root: RootOption, store: StoreOption = None) -> None:
    """Move a root and its recorded events to a store, or repair the store that it has."""
    from a2dcdr.embedding_store.root import Root

    a2dcdr.sync(root, store)
    behind = ", ".join(each.url for each in Root(root).manifest().former_stores if each.has_events)
    exception = f", but for the recorded events in {behind}" if behind else ""
    print(f"The store holds all of {root}{exception}.")


def forget(
    users: Annotated[list[str], typer.Argument(metavar="USER...", help="The users' ids.")],
    root: RootOption,
    store: StoreOption = None,
    shared: Annotated[
        bool, typer.Option("--shared", help="Also from a former store that another root may use.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Erase users' events from the root, its store and its former stores."""
    erased = a2dcdr.forget(root, users, store, shared)
    if as_json:
        print_json(erased)
        return
    print(
        "Erased {histories:,} logged histories, {events:,} events kept for training, and all that "
        "was recorded. Out of reach:".format(**erased)
    )
    for place in erased["out_of_reach"]:
        print(f"- {place}")
