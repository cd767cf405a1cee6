"""Picks out the events that the serving model's ancestry has not taken in."""

import logging
import shutil
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter

import numpy as np
import pyarrow as pa

from a2dcdr.data_tools.logs import BadRows, LogFormat, Source, read_events, read_logs
from a2dcdr.data_tools.ragged import Array
from a2dcdr.data_tools.schema import EventSchema
from a2dcdr.embedding_store.forgotten import Forgotten
from a2dcdr.embedding_store.ledger import Ledger, LogFile
from a2dcdr.embedding_store.manifest import Span
from a2dcdr.embedding_store.root import Root, SpanFiles
from a2dcdr.embedding_store.table import Table
from a2dcdr.errors import UserError
from a2dcdr.model.spans import SpanWriter, fingerprints, read_marks, read_span
from a2dcdr.progress import track
from a2dcdr.settings import Settings

logger = logging.getLogger(__name__)


class Intake:
    """Without a ledger, every event is new.

    Events that were set aside stay out, so that a folder which still holds a bad day does not spoil
    the days after it. They are taken on `retry`, or if the logs hold nothing else.
    """

    def __init__(
        self, logs: Sequence[Source], root: Root, ledger: Ledger | None, settings: Settings
    ) -> None:
        self.new = self.set_aside = 0
        self.absorbed: list[int] = []  # the unlearned spans that this run takes over
        self._root, self._ledger, self._given = root, ledger, len(logs)
        self._unlearned, self._forgotten = root.manifest().unlearned, Forgotten.of(root)
        self._files = _unread(logs, list(ledger.logs) if ledger else [], settings)
        self._known = self._erased = self._repeated = 0
        self._earlier_files: list[Array] = []  # their fingerprints, in sorted runs
        self._held_back: set[Source] = set()

    @property
    def unread(self) -> list[Source]:
        return list(self._files)

    @property
    def whole_files(self) -> list[LogFile]:
        """Those that need never be read again."""
        return [file for log, file in self._files.items() if log not in self._held_back]

    def write(
        self,
        log_format: LogFormat,
        bad_rows: BadRows,
        schema: EventSchema,
        out: SpanFiles,
        retry: bool,
    ) -> None:
        """Takes the events of the `unread` logs. With no logs at all, it takes every span."""
        doubtful = SpanFiles(out.folder / "set-aside")
        tables = (
            ((log, events), len(events))
            for log in self._files
            for events in read_events(log, log_format, bad_rows)
        )
        with SpanWriter(out, schema) as span:
            with SpanWriter(doubtful, schema) as held_back:
                for log, pieces in groupby(track(tables, "Reading", None), itemgetter(0)):
                    marks = [self._sort(log, events, span, held_back) for _, events in pieces]
                    self._remember(np.concatenate(marks))
            others = span.new or self._known or len(self._files) < self._given
            if retry or not others:
                self._held_back.clear()
                for events in read_span(doubtful):
                    span.add(events)
            self.set_aside = held_back.new if self._held_back else 0
            shutil.rmtree(doubtful.folder)

            self._absorb(span, retried=retry or held_back.new > self.set_aside)
            self.new = span.new
            if self._ledger and (last := self._ledger.periods[-1].span):
                held_out = f"timestamp >= {self._ledger.held_out_since:d}"
                for events in read_span(self._root.span(last), held_out):
                    span.add(events, carried=True)
        self._report()
        bad_rows.report()

    def _sort(
        self, log: Source, events: pa.Table, span: SpanWriter, held_back: SpanWriter
    ) -> Array:
        """Gives each event to the writer that should have it, if any. Returns their marks."""
        marks, erased = fingerprints(events), self._forgotten.covers(events)
        known, barred = self._is_known(events, marks), np.zeros(len(events), bool)
        for other in self._unlearned:
            if other.state != "waiting":
                barred |= _among(read_marks(self._root.span(other.span)), marks)
        self._known += int(known.sum())
        self._erased += int((erased & ~known).sum())
        left_out = known | erased
        for earlier in self._earlier_files:
            left_out |= _among(earlier, marks)
        self._repeated += int((left_out & ~known & ~erased).sum())
        for writer, chosen in [(span, ~barred), (held_back, barred)]:
            chosen = chosen & ~left_out
            writer.add(events.filter(chosen), marks=marks[chosen])
        if (barred & ~known & ~erased).any():
            self._held_back.add(log)
        return marks

    def _remember(self, marks: Array) -> None:
        """Merging runs of a size keeps them few, however many files there are."""
        while self._earlier_files and len(self._earlier_files[-1]) <= 2 * len(marks):
            marks = np.concatenate([self._earlier_files.pop(), marks])
        self._earlier_files.append(np.unique(marks))

    def _absorb(self, span: SpanWriter, retried: bool) -> None:
        """Takes over the waiting spans, and those set aside whose events this run has all of."""
        for other in sorted(self._unlearned, key=lambda s: (s.state != "waiting", -s.span)):
            if other.state == "waiting" or not self._given:
                for events in self._untaken(other, span.marks()):
                    span.add(events)
            elif not retried or any(map(len, self._untaken(other, span.marks()))):
                continue
            self.absorbed.append(other.span)

    def _untaken(self, other: Span, taken: Array) -> Iterator[pa.Table]:
        for events in read_span(self._root.span(other.span), 'NOT "@carried"'):
            marks = fingerprints(events)
            yield events.filter(~self._is_known(events, marks) & ~_among(taken, marks))

    def _is_known(self, events: pa.Table, marks: Array) -> Array:
        times, known = events["timestamp"].to_numpy(), np.zeros(len(events), bool)
        first, last = times.min(), times.max()
        for period in self._ledger.periods if self._ledger else ():
            if period.first_event <= last and first <= period.last_event:
                within = np.flatnonzero(
                    (times >= period.first_event) & (times <= period.last_event)
                )
                if period.span is not None:
                    within = within[_among(read_marks(self._root.span(period.span)), marks[within])]
                known[within] = True
        return known

    def _report(self) -> None:
        known = "that earlier runs took in"
        if self._ledger and self._ledger.periods[0].span is None:
            known += ", or from a format-1 version's period (--afresh takes those)"
        for count, level, which in [
            (self._known, logging.INFO, known),
            (self._repeated, logging.INFO, "that another of the files holds too"),
            (self._erased, logging.INFO, "of users who were forgotten since"),
            (self.set_aside, logging.WARNING, "that were set aside (--retry takes them)"),
        ]:
            if count:
                logger.log(level, "Leaving out %s events %s.", f"{count:,}", which)


def _unread(
    logs: Sequence[Source], known: list[LogFile], settings: Settings
) -> dict[Source, LogFile]:
    seen, files = {log.content for log in known}, {}
    twins: dict[object, Source] = {}
    for log in logs:
        file = LogFile.of(log.path, log.domain, known)
        if file.content in seen:
            continue
        # Days without events all look alike.
        if file.content in twins and any(map(len, read_logs([log], LogFormat.of(settings)))):
            raise UserError(
                f"{twins[file.content]} and {log} hold the same events. Give only one of them."
            )
        twins[file.content], files[log] = log, file
    if skipped := len(logs) - len(files):
        logger.info("Skipping %s of the files: earlier runs took them in.", f"{skipped:,}")
    return files


def _among(ordered: Array, marks: Array) -> Array:
    return Table.of(ordered).find(marks)[1]
