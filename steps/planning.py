"""The first step: take in the new events, and settle all that the later steps depend on."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from a2dcdr.data_tools.catalogue import make_catalogue
from a2dcdr.data_tools.event_types import check_positive_labels, unused_labels
from a2dcdr.data_tools.leaks import check_leaks
from a2dcdr.data_tools.log_format import check_feature_names
from a2dcdr.data_tools.logs import BadRows, LogFormat, read_catalogues
from a2dcdr.data_tools.schema import EventSchema
from a2dcdr.data_tools.shards import Sharding
from a2dcdr.data_tools.sources import Log, sources
from a2dcdr.data_tools.survey import Survey, survey
from a2dcdr.embedding_store.ledger import Ledger, Period
from a2dcdr.embedding_store.manifest import Span
from a2dcdr.embedding_store.publisher import settle_spans
from a2dcdr.embedding_store.root import Root, SpanFiles
from a2dcdr.model.description import ModelDescription
from a2dcdr.model.spans import read_span
from a2dcdr.settings import Options, Settings
from a2dcdr.steps import continuity
from a2dcdr.steps.earlier_events import save_histories
from a2dcdr.steps.first_schema import check_first_model, held_out_since, infer_schema
from a2dcdr.steps.intake import Intake
from a2dcdr.steps.plan import HISTORIES_FILE, Plan
from a2dcdr.times import to_iso

logger = logging.getLogger(__name__)

EVENTS_PER_SHARD = 500_000
_VALIDATION_SHARE = 0.1
_CALIBRATION_EVENTS = 50_000


class NothingToTrain(Exception):
    """Ends a run before it trains. It has a verdict's fields."""

    def __init__(self, outcome: str, reason: str) -> None:
        super().__init__(reason)
        self.gate = {"outcome": outcome, "publish": False, "reason": reason}


def make_plan(
    logs: Log | Sequence[Log], root: Root, settings: Settings, options: Options, folder: Path
) -> Plan:
    """Checks every row of the logs, and writes the span and its catalogue into `folder`."""
    files = [] if options.retry and not logs else sources(logs)
    manifest, span = root.manifest(), SpanFiles(folder / "span")
    number, warm_start = manifest.last_span + 1, None if options.afresh else manifest.serving
    old, before = None, None
    if manifest.versions:
        version = root.version(manifest.serving or manifest.available[-1])
        old = ModelDescription.read(version.description)
        before = Ledger.of(version) if warm_start else None
    settings = continuity.in_force(settings, old)
    check_feature_names(settings)
    if old:
        continuity.check_settings(old, settings, root, warm_start is None)

    intake = Intake(files, root, before, settings)
    # Which cells are bad depends on the features' kinds, so a first run reads its logs twice.
    schema = old.events if old else infer_schema(intake.unread, settings)
    log_format = LogFormat.of(settings, schema)
    bad_rows = BadRows(root.report(number, "-bad-rows.csv"))
    intake.write(log_format, bad_rows, schema, span, options.retry)
    _check_for_news(intake, root, settings, options)
    check_positive_labels(log_format, old.settings if old else None)
    for doubt in unused_labels(log_format, old.settings if old else None):
        logger.warning("%s", doubt)

    found = survey(read_span(span))
    check_leaks(found, settings)
    new = _new_part(found)
    continuity.check_events(schema, found, new.sample, root)
    since = held_out_since(new, settings, continuing=before is not None)
    if not before:
        check_first_model(found, span, schema, since)
    elif since > found.last_event:
        _leave_waiting(root, intake, span, number, found.last_event)

    period = Period(span=number, first_event=found.first_event, last_event=found.last_event)
    ledger = Ledger.after(before, intake.whole_files, period, since)
    items = chain(read_span(span), _listed_items(log_format, found.first_event))
    pq.write_table(make_catalogue(items, schema, since), folder / "catalogue.parquet")
    share = np.clip(_CALIBRATION_EVENTS * bool(warm_start) / found.events, _VALIDATION_SHARE, 1)
    earlier = save_histories(root, span, len(schema.features), folder / HISTORIES_FILE)
    parent = old if warm_start else None
    return Plan(
        description=_describe(schema, settings, log_format, found, ledger, parent),
        options=options,
        root=root.location,
        folder=folder,
        serving=manifest.serving,
        warm_start=warm_start,
        span=number,
        absorbed=tuple(intake.absorbed),
        ledger=ledger,
        sharding=Sharding.of(found.sample, found.events, earlier, EVENTS_PER_SHARD),
        events=found.events,
        new_events=intake.new,
        validation_since=found.newest(share, until=since),
    )


def _check_for_news(intake: Intake, root: Root, settings: Settings, options: Options) -> None:
    if not intake.new:
        if intake.absorbed:
            settle_spans(root, intake.absorbed)
        if intake.set_aside:
            raise NothingToTrain("set_aside", "the logs hold no new events but those set aside")
        raise NothingToTrain("nothing_new", "the logs hold no new events")
    for newest in root.manifest().versions[-1:]:
        repeat = ([newest.span], newest.new_events) == (intake.absorbed, intake.new)
        if repeat and not (options.switch or options.retry):
            staged = ModelDescription.read(root.version(newest.version).description)
            if staged.settings == settings:
                raise NothingToTrain("nothing_new", f"version {newest.version} has these events")


def _leave_waiting(root: Root, intake: Intake, span: SpanFiles, number: int, time: int) -> NoReturn:
    times = dict.fromkeys(["first_event", "last_event"], to_iso(time))
    root.bring_in(span.folder, root.span(number).folder)
    waiting = Span(span=number, state="waiting", events=intake.new, **times)
    settle_spans(root, intake.absorbed, waiting)
    raise NothingToTrain("too_few_events", "the new events all have one time, so they wait")


def _new_part(found: Survey) -> Survey:
    new = found.sample.filter(pc.invert(found.sample["@carried"]))
    return replace(found, sample=new) if len(new) else found


def _listed_items(log_format: LogFormat, first_event: int) -> Iterator[pa.Table]:
    """They rank below the items with events in this run, and above what earlier runs knew."""
    for items in read_catalogues(log_format):
        yield items.append_column("timestamp", pa.array(np.full(len(items), first_event - 1)))


def _describe(
    schema: EventSchema,
    settings: Settings,
    log_format: LogFormat,
    found: Survey,
    ledger: Ledger,
    parent: ModelDescription | None,
) -> ModelDescription:
    return ModelDescription(
        events=schema,
        settings=settings,
        longest_gap=ledger.eval_since - ledger.first_event,
        time_of_day=found.covers_the_clock() or bool(parent and parent.time_of_day),
        spaced_lists=(parent.spaced_lists if parent else {})
        | {domain: sorted(names) for domain, names in sorted(log_format.spaced_lists.items())},
        row_type=parent.row_type if parent else "float16",
    )
