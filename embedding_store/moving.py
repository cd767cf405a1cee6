"""Takes a root's recorded events from one store to another. The first is only read."""

import json
from collections.abc import Iterable, Iterator
from functools import cache

from a2dcdr.embedding_store.forgotten import Forgotten
from a2dcdr.embedding_store.recorded import PAGE, Recorded, combined
from a2dcdr.embedding_store.root import Root
from a2dcdr.embedding_store.store import Store
from a2dcdr.errors import StoreError


def carry(root: Root, pages: Iterable[list[Recorded]], target: Store) -> StoreError | None:
    """Can be repeated. Raises if the target fails, but returns the error if the source does."""
    forgotten, source = Forgotten.of(root), iter(pages)
    features = cache(lambda: _features(root))
    while True:
        try:
            page = next(source, None)
        except StoreError as error:
            return error
        if page is None:
            return None
        # The source may have been out of reach when a user was forgotten.
        if page := [each for each in page if not forgotten.reaches(each.user_id, each.events)]:
            target.recorded.merge(page, lambda here, coming: combined(here, coming, features()))


def latest(store: Store) -> Iterator[list[Recorded]]:
    """The events of the users whom this process has recorded for since it was last asked."""
    users = list({store.recent.popleft() for _ in range(len(store.recent))})
    return (store.recorded.of(users[start : start + PAGE]) for start in range(0, len(users), PAGE))


def _features(root: Root) -> int:
    """A root's features are fixed, so any version tells how many values an event has."""
    for number in root.manifest().available:
        try:
            events = json.loads(root.version(number).description.read_bytes())["events"]
            return len(events["item_features"]) + len(events["context_features"])
        except (OSError, ValueError):
            continue
    raise StoreError(f"Each version's model.json in {root} is missing or damaged.")
