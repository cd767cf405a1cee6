"""The first step: take in the new events, and settle all that the later steps depend on."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from a2dcdr.data_tools.catalogue import make_catalogue
from a2dcdr.data_tools.leaks import check_leaks
from a2dcdr.data_tools.logs import (
    BadRows,
    LogFormat,
    read_catalogues,
    read_events,
)
from a2dcdr.data_tools.schema import EventSchema
from a2dcdr.data_tools.shards import Sharding
from a2dcdr.data_tools.sources import Log, sources
from a2dcdr.data_tools.survey import Survey, survey
from a2dcdr.embedding_store.ledger import Ledger, Period
from a2dcdr.embedding_store.manifest import Span
from a2dcdr.embedding_store.root import Root, SpanFiles
from a2dcdr.errors import UserError
from a2dcdr.model.description import ModelDescription
from a2dcdr.model.spans import read_span
from a2dcdr.progress import track
from a2dcdr.settings import Options, Settings
from a2dcdr.steps import continuity
from a2dcdr.steps.earlier_events import save_histories
from a2dcdr.steps.first_schema import check_feature_names, held_out_since, infer_schema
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
    check_feature_names(settings)
    manifest, old, ledger = root.manifest(), None, None
    warm_start = None if options.afresh else manifest.serving
    if manifest.versions:
        version = root.version(manifest.serving or manifest.available[-1])
        old = ModelDescription.read(version.description)
        ledger = Ledger.of(version) if warm_start else None
        continuity.check_settings(old, settings, root, warm_start is None)

    number, intake = manifest.last_span + 1, Intake(files, root, ledger, settings)
    schema = old.events if old else infer_schema(intake.unread, settings)
    span, log_format = SpanFiles(folder / "span"), LogFormat.of(settings, schema)
    bad_rows = BadRows(root.report(number, "-bad-rows.csv"))
    tables = (
        ((log, events), len(events))
        for log in intake.unread
        for events in read_events(log, log_format, bad_rows)
    )
    intake.write(track(tables, "Reading", None), schema, span, options.retry)
    bad_rows.report()
    _check_for_news(intake, root, settings, options)

    found = survey(read_span(span))
    check_leaks(found, settings)
    new = _new_part(found)
    continuity.check_events(schema, found, new.sample, root)
    since = held_out_since(new, settings, continuing=ledger is not None)
    if not ledger:
        _check_fit_for_a_first_model(found, schema, since)
    elif since > found.last_event:
        times = dict.fromkeys(["first_event", "last_event"], to_iso(found.last_event))
        root.bring_in(span.folder, root.span(number).folder)
        _settle_spans(root, intake, Span(span=number, state="waiting", events=intake.new, **times))
        raise NothingToTrain("too_few_events", "the new events all have one time, so they wait")
    # Listed items rank below those with events in this run, and above what earlier runs knew.
    listed = (
        items.append_column("timestamp", pa.array(np.full(len(items), found.first_event - 1)))
        for items in read_catalogues(log_format)
    )
    catalogue = make_catalogue(chain(read_span(span), listed), schema, since)
    pq.write_table(catalogue, folder / "catalogue.parquet")

    period = Period(span=number, first_event=found.first_event, last_event=found.last_event)
    ledger = Ledger(
        logs=(*(ledger.logs if ledger else ()), *intake.whole_files),
        periods=(*(ledger.periods if ledger else ()), period),
        first_event=min(found.first_event, ledger.first_event if ledger else since),
        eval_since=max(since, ledger.eval_since if ledger else 0),
        held_out_since=since,
    )
    share = np.clip(_CALIBRATION_EVENTS * bool(warm_start) / found.events, _VALIDATION_SHARE, 1)
    inherited = old if warm_start else None
    description = ModelDescription(
        events=schema,
        settings=settings,
        longest_gap=ledger.eval_since - ledger.first_event,
        time_of_day=found.covers_the_clock() or bool(inherited and inherited.time_of_day),
        row_type=inherited.row_type if inherited else "float16",
    )
    earlier = save_histories(root, span, len(schema.features), folder / HISTORIES_FILE)
    return Plan(
        description=description,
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
            _settle_spans(root, intake)
        if intake.set_aside:
            raise NothingToTrain("set_aside", "the logs hold no new events but those set aside")
        raise NothingToTrain("nothing_new", "the logs hold no new events")
    for newest in root.manifest().versions[-1:]:
        repeat = ([newest.span], newest.new_events) == (intake.absorbed, intake.new)
        if repeat and not (options.switch or options.retry):
            staged = ModelDescription.read(root.version(newest.version).description)
            if staged.settings == settings:
                raise NothingToTrain("nothing_new", f"version {newest.version} has these events")


def _settle_spans(root: Root, intake: Intake, own: Span | None = None) -> None:
    manifest = root.manifest()
    manifest.absorb(intake.absorbed)
    if own:
        manifest.unlearned.append(own)
        manifest.last_span = own.span
    root.commit(manifest)


def _new_part(found: Survey) -> Survey:
    new = found.sample.filter(pc.invert(found.sample["@carried"]))
    return replace(found, sample=new) if len(new) else found


def _check_fit_for_a_first_model(found: Survey, schema: EventSchema, since: int) -> None:
    for domain in schema.domains:
        if (first := found.first_events.get(domain.name, since)) >= since:
            raise UserError(
                f'Domain "{domain.name}" has no events to train on: none is before '
                f"{to_iso(min(first, since))}, and the rest are held out. Set a later --eval-since."
            )
        kind = "clicks and skips" if domain.has_skips else "no skips, so every event is a positive"
        logger.info("Domain %s: %s.", domain.name, kind)
    for feature in schema.features:
        kind = "numeric" if feature.numeric else "categorical"
        kind = f"a list, of which the first {feature.slots} are used" if feature.slots else kind
        logger.info("Feature %s: %s.", feature.name, kind)
    if not found.shared_users:
        logger.warning("No user is in both domains, so nothing can transfer. Check the user ids.")
