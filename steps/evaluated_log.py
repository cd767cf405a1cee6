"""Reads the logs that are evaluated, with one shard of users in memory at a time."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import feather

from a2dcdr.data_tools.event_types import check_positive_labels
from a2dcdr.data_tools.logs import BadRows, LogFormat, read_events, sources
from a2dcdr.data_tools.ragged import begins_run
from a2dcdr.data_tools.schema import RESERVED_NAMES, EventSchema, Feature
from a2dcdr.data_tools.shards import NEVER, by_shard, regroup
from a2dcdr.embedding_store.ledger import Ledger
from a2dcdr.errors import UserError
from a2dcdr.log_settings import LogSettings
from a2dcdr.object_store import Location
from a2dcdr.progress import track
from a2dcdr.settings import Settings

Logs = str | Path | Sequence[str | Path]

_EVENTS_PER_SHARD = 250_000
_EVENTS_PER_PIECE = 65_536
_STRAY_SHARE = 0.02


def open_logs(
    logs: Logs,
    own: Settings,
    changes: LogSettings | None,
    schema: EventSchema,
    bad_rows: str | Path | None,
) -> tuple[list[Location], Iterator[pa.Table]]:
    """The logs' files, and their events with a column for each of the schema's features."""
    files, log_format = sources(logs), LogFormat.of(with_log_settings(own, changes), schema)
    left = BadRows(Path(bad_rows) if bad_rows else None)

    def tables() -> Iterator[tuple[pa.Table, int]]:
        for file in files:
            for events in read_events(file, log_format, left):
                yield _labelled(events, file, schema), len(events)
        left.report()
        check_positive_labels(log_format, own)

    return [file.path for file in files], track(tables(), "Reading", None)


def with_log_settings(own: Settings, changes: LogSettings | None) -> Settings:
    """A model's settings, with those of `changes` that are set and say how to read a log."""
    given = filter(says_how_to_read, changes.model_fields_set) if changes else ()
    update = {name: getattr(changes, name) for name in given}
    if "columns" in update and "weight" not in update["columns"].model_fields_set:
        # Any other column that is left unnamed is missed aloud.
        update["columns"] = update["columns"].model_copy(update={"weight": own.columns.weight})
    return own.model_copy(update=update)


def says_how_to_read(setting: str) -> bool:
    """Which features there are, and of what kind, is the model's to say."""
    return setting in LogSettings.model_fields and not setting.endswith("_features")


def with_columns(schema: EventSchema, names: Iterable[str]) -> tuple[EventSchema, dict[str, str]]:
    """Widens a schema so that the reader gives these columns too, and tells what it calls them."""
    called = {}
    for name in names:
        if name.casefold() in RESERVED_NAMES - {"item_id"}:
            raise UserError(f"Events cannot be divided by {name}. Name a column of categories.")
        known = {field.casefold(): field for field in schema.fields}
        called[name] = known.get(name.casefold(), name)
        if name.casefold() not in known:
            schema = with_features(schema, [Feature(name=name)])
    return schema, called


def with_features(schema: EventSchema, features: Iterable[Feature]) -> EventSchema:
    new = (feature for feature in features if feature.name not in schema.fields)
    return schema.model_copy(update={"context_features": (*schema.context_features, *new)})


class Spool:
    """Events on disk. A compressed file's size says little of them, so they are counted here."""

    def __init__(self, tables: Iterable[pa.Table], trained: Ledger, scratch: Path) -> None:
        self.first_event, self.last_event = NEVER, -1
        self._scratch, self._events, self._early = scratch, 0, 0
        self._paths: list[Path] = []
        early = trained.first_event + (trained.eval_since - trained.first_event) // 10
        for number, table in enumerate(tables):
            self._paths.append(scratch / f"read-{number}.arrow")
            feather.write_feather(table, self._paths[-1])
            times = table["timestamp"].to_numpy()
            self._events, self._early = (
                self._events + len(times),
                self._early + np.sum(times < early),
            )
            self.first_event = min(self.first_event, int(times.min()))
            self.last_event = max(self.last_event, int(times.max()))

    @property
    def goes_back_to_the_start(self) -> bool:
        """Whether it has the beginning of the training period, in more than some late rows."""
        return self._early > _STRAY_SHARE * self._events

    def shards(self) -> Iterator[pa.Table]:
        """Each has all the events of its users. They can be gone through once."""
        count = self._events // _EVENTS_PER_SHARD + 1
        pieces = (each for path in self._paths for each in by_shard(_taken_from_disk(path), count))
        shards = (pa.concat_tables(shard) for _, shard in regroup(pieces, self._scratch))
        return track(((shard, len(shard)) for shard in shards), "Scoring", self._events)


def in_pieces(timelines: pa.RecordBatch) -> list[pa.RecordBatch]:
    """They stay small even if one user has most of the events."""
    if not len(timelines):
        return []
    piece = np.cumsum(timelines.column(0).value_lengths().to_numpy()) // _EVENTS_PER_PIECE
    starts = np.flatnonzero(begins_run(piece))
    return list(map(timelines.slice, starts, np.diff(starts, append=len(timelines))))


def _taken_from_disk(path: Path) -> pa.Table:
    table = feather.read_table(path)
    path.unlink()
    return table


def _labelled(events: pa.Table, file: object, schema: EventSchema) -> pa.Table:
    unlabelled = events["domain"].filter(events["label"].is_null()).unique().to_pylist()
    for domain in schema.domains:
        if domain.has_skips and domain.name in unlabelled:
            raise UserError(
                f'{file}: the model learned "{domain.name}" from clicks and skips, '
                "but events of it have no label here."
            )
    return events
