"""The first step: survey the logs, and settle all that the later steps depend on."""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from a2dcdr.data_tools.catalogue import make_catalogue
from a2dcdr.data_tools.logs import LogFormat, read_events, read_logs
from a2dcdr.data_tools.ragged import Array
from a2dcdr.data_tools.schema import EVENT_COLUMNS, EventSchema
from a2dcdr.data_tools.survey import Survey, survey
from a2dcdr.data_tools.timelines import cut, in_order, latest
from a2dcdr.embedding_store.root import Root, VersionFiles
from a2dcdr.errors import UserError
from a2dcdr.model.description import ModelDescription
from a2dcdr.settings import Settings
from a2dcdr.times import to_iso, to_milliseconds

logger = logging.getLogger(__name__)

EVENTS_PER_SHARD = 500_000
_HELD_OUT_SHARE = 0.1
_VALIDATION_SHARE = 0.1
_RESERVED = {*EVENT_COLUMNS, "scored", "user_hash"}


class LogFile(BaseModel, frozen=True):
    path: Path
    sha256: str


class Ledger(BaseModel, frozen=True):
    """What a version has learned from: the events of these files before `eval_since`."""

    logs: tuple[LogFile, ...]
    first_event: int
    eval_since: int

    @classmethod
    def of(cls, version: VersionFiles) -> "Ledger":
        return cls.model_validate_json(version.ledger.read_bytes())

    def covers(self, events: pa.Table) -> Array:
        """Marks the events of the period that was trained on."""
        times = events["timestamp"].to_numpy()
        return (times >= self.first_event) & (times < self.eval_since)


class Plan(Ledger, frozen=True):
    """Training events from `validation_since` on decide how many epochs there are."""

    description: ModelDescription
    catalogue: Path
    events: int
    validation_since: int
    last_event: int

    @property
    def features(self) -> list[str]:
        return [feature.name for feature in self.description.events.features]

    @property
    def shards(self) -> int:
        return -(-self.events // EVENTS_PER_SHARD)

    @property
    def log_format(self) -> LogFormat:
        return LogFormat.of(self.description.events, self.description.settings.columns)

    def read(self, log: Path) -> Iterator[pa.Table]:
        return read_events(log, self.log_format)

    def timelines(self, shard: Sequence[pa.Table]) -> dict[str, pa.RecordBatch]:
        """A shard's timelines: to train on, to evaluate, and each user's latest, to store."""
        events = in_order(shard, self.features)
        domains = self.description.events.domain_names
        limit = self.description.settings.model.history_limit
        return {
            "train": cut(events, domains, limit, until=self.eval_since),
            "eval": cut(events, domains, limit, since=self.eval_since),
            "latest": latest(events, domains, limit),
        }


def make_plan(logs: Sequence[Path], root: Root, settings: Settings, folder: Path) -> Plan:
    """Checks every row of the logs, and writes the catalogue into `folder`."""
    _check_feature_names(settings)
    serving = root.status()["serving"]
    frozen = serving and ModelDescription.read(root.version(serving).description)
    names = [*settings.item_features, *settings.context_features]
    found = survey(read_logs(logs, LogFormat(settings.columns, names, settings.numeric_features)))

    eval_since = _eval_since(found, settings)
    schema = _schema(found, settings, eval_since)
    if frozen:
        schema = _continued(frozen, schema, settings, root)
    for name, first in found.first_events.items():
        if first >= eval_since:
            raise UserError(
                f'Domain "{name}" has no events to train on: they start at {to_iso(first)}, and '
                f"those from {to_iso(eval_since)} on are held out. Set a later --eval-since."
            )
    _tell(schema)
    if not found.shared_users:
        logger.warning("No user is in both domains, so nothing can transfer. Check the user ids.")

    folder.mkdir(parents=True, exist_ok=True)
    tables = read_logs(logs, LogFormat.of(schema, settings.columns))
    pq.write_table(make_catalogue(tables, schema, eval_since), folder / "catalogue.parquet")
    longest_gap = min(eval_since, found.last_event) - found.first_event
    return Plan(
        description=ModelDescription(
            events=schema,
            settings=settings,
            longest_gap=longest_gap,
            time_of_day=found.covers_the_clock(),
        ),
        logs=_identify(logs),
        catalogue=folder / "catalogue.parquet",
        events=found.events,
        first_event=found.first_event,
        validation_since=found.newest(_VALIDATION_SHARE, until=eval_since),
        eval_since=eval_since,
        last_event=found.last_event,
    )


def _check_feature_names(settings: Settings) -> None:
    names = [*settings.item_features, *settings.context_features]
    taken = set(_RESERVED)
    for name in names:
        if name.casefold() in taken or name.startswith("history_"):
            raise UserError(f"{name} cannot be a feature: that name has another use already.")
        taken.add(name.casefold())
    for name in (*settings.numeric_features, *settings.categorical_features):
        if name not in names:
            raise UserError(f"{name} is given a kind, but is not an item or context feature.")
        if name in settings.numeric_features and name in settings.categorical_features:
            raise UserError(f"{name} cannot be both numeric and categorical.")


def _eval_since(found: Survey, settings: Settings) -> int:
    if found.first_event == found.last_event:
        raise UserError(
            f"Every event has the time {to_iso(found.first_event)}, so none can be predicted from "
            "earlier ones. Check the timestamp column."
        )
    if settings.eval_since is None:
        return found.newest(_HELD_OUT_SHARE)
    since = to_milliseconds(settings.eval_since)
    if not found.first_event < since <= found.last_event:
        raise UserError(
            f"--eval-since {to_iso(since)} leaves nothing to train on or nothing to evaluate: "
            f"the log runs from {to_iso(found.first_event)} to {to_iso(found.last_event)}."
        )
    return since


def _schema(found: Survey, settings: Settings, until: int) -> EventSchema:
    kinds = dict.fromkeys(settings.numeric_features, True)
    kinds |= dict.fromkeys(settings.categorical_features, False)
    item, context = (
        tuple(found.feature(name, kinds.get(name), until) for name in names)
        for names in (settings.item_features, settings.context_features)
    )
    return EventSchema(domains=found.domains(), item_features=item, context_features=context)


def _continued(
    serving: ModelDescription, schema: EventSchema, settings: Settings, root: Root
) -> EventSchema:
    """A root keeps its first model's schema, so that its versions and histories stay compatible."""
    old = serving.events
    fixed = {
        "the domains": (old.domain_names, schema.domain_names),
        "the domains with skips": tuple(
            [domain.name for domain in each.domains if domain.has_skips] for each in (old, schema)
        ),
        "item_features": (sorted(old.item_fields[1:]), sorted(schema.item_fields[1:])),
        "context_features": (sorted(old.context_fields[1:]), sorted(schema.context_fields[1:])),
        "model.width": (serving.settings.model.width, settings.model.width),
        "model.history_limit": (serving.settings.model.history_limit, settings.model.history_limit),
    }
    for feature in old.features:
        contrary = settings.categorical_features if feature.numeric else settings.numeric_features
        fixed[f"{feature.name} numeric"] = (
            feature.numeric,
            feature.numeric ^ (feature.name in contrary),
        )
    for name, (before, now) in fixed.items():
        if before != now:
            raise UserError(
                f"The model in {root.path} has {name} {before}, but this run has {now}. "
                "Keep it the same, or start afresh with another --root."
            )
    return old


def _tell(schema: EventSchema) -> None:
    for domain in schema.domains:
        kind = "clicks and skips" if domain.has_skips else "no skips, so every event is a positive"
        logger.info("Domain %s: %s.", domain.name, kind)
    for feature in schema.features:
        logger.info(
            "Feature %s: %s.", feature.name, "numeric" if feature.numeric else "categorical"
        )


def _identify(logs: Sequence[Path]) -> tuple[LogFile, ...]:
    files: dict[str, LogFile] = {}
    for log in logs:
        digest = hashlib.sha256()
        with log.open("rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
        if twin := files.get(digest.hexdigest()):
            raise UserError(f"{twin.path} and {log} hold the same events. Give only one of them.")
        files[digest.hexdigest()] = LogFile(path=log.resolve(), sha256=digest.hexdigest())
    return tuple(files.values())
