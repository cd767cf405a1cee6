"""The one reader: log files of any format to a stream of event tables.

An event table has `user_id`, `item_id`, `domain` and each named feature as strings ("" where a
feature is missing), `timestamp` in Unix milliseconds, `label` (null where the log has none) and
`user_hash`, by which users are spread over shards. A list's values are joined by `LIST_SEPARATOR`.
If the settings name a weight column, there is a float32 `weight` too.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from a2dcdr.data_tools.bad_rows import Allowance, BadRows
from a2dcdr.data_tools.domain_names import DomainNames
from a2dcdr.data_tools.header import plain, setting, wanted_column, wanted_feature
from a2dcdr.data_tools.item_files import item_file
from a2dcdr.data_tools.log_format import LogFormat
from a2dcdr.data_tools.query import Rule
from a2dcdr.data_tools.scanning import Batch, scan, warn_once
from a2dcdr.data_tools.schema import EVENT_COLUMNS
from a2dcdr.data_tools.sources import Source, sources
from a2dcdr.data_tools.time_cells import SPREADSHEET_DAYS
from a2dcdr.errors import UserError
from a2dcdr.object_store import Location
from a2dcdr.progress import track

__all__ = [
    "BadRows",
    "LogFormat",
    "Source",
    "read_catalogues",
    "read_events",
    "read_logs",
    "sources",
]

_HASHES = {
    "user_hash": ["user_id"],
    "item_hash": ["item_id"],
    "event_hash": ["user_id", "item_id", "timestamp", "label"],
}


def read_logs(
    logs: Iterable[Source | Location], log_format: LogFormat, bad_rows: BadRows | None = None
) -> Iterator[pa.Table]:
    """Every file's events in turn, with a progress bar."""
    files = [_as_source(log) for log in logs]
    domains = DomainNames(log_format, [source.domain for source in files])
    tables = (each for source in files for each in _read(source, log_format, bad_rows, domains))
    return track(((events, len(events)) for events in tables), "Reading", None)


def read_events(
    log: Source | Location, log_format: LogFormat, bad_rows: BadRows | None = None
) -> Iterator[pa.Table]:
    """Yields the file's events in order, in tables that are never empty.

    Bad rows stop it, unless `max_bad_share` allows them. Those go to `bad_rows`, which one reading
    of each file must be given for the user to hear of them.
    """
    source = _as_source(log)
    return _read(source, log_format, bad_rows, DomainNames(log_format, [source.domain]))


def read_catalogues(log_format: LogFormat) -> Iterator[pa.Table]:
    """The catalogue files' rows: `domain`, `item_id` and every item feature, each item once."""
    for domain in log_format.domains or log_format.settings.domains:
        if (file := item_file(log_format, domain, None)) and len(items := file.items(domain)):
            columns = {name: items[name] for name in ("item_id", *log_format.item_features)}
            yield pa.table({"domain": pa.repeat(domain, len(items)), **columns})


def _as_source(log: Source | Location) -> Source:
    return log if isinstance(log, Source) else Source(path=log)


def _read(
    source: Source, log_format: LogFormat, bad_rows: BadRows | None, domains: DomainNames
) -> Iterator[pa.Table]:
    settings, path = log_format.settings, source.path
    for name in log_format.features:
        if name in (*EVENT_COLUMNS, *_HASHES) or (name == "weight" and settings.weighted):
            raise UserError(f"{name} cannot be a feature: that name has another use already.")
    if source.domain is not None and domains.admit(source.domain) is None:
        raise UserError(f"{source}: {domains.problem(source.domain)}")
    owners = [*settings.domains, None] if source.domain is None else [source.domain]
    rules = [_rule(owner, source, log_format, bad_rows) for owner in owners]
    kept = [column.name for column in rules[0].wanted]
    kept += ["user_hash", "event_hash"] if log_format.fingerprints else ["user_hash"]
    hashes = {name: _HASHES[name] for name in _HASHES if name in kept}
    if any(rule.layout.catalogue for rule in rules):
        hashes["item_hash"] = _HASHES["item_hash"]

    allowance = Allowance(path, settings.max_bad_share, bad_rows)
    count = ignored = 0
    for batch in scan(path, rules[-1].layout.header, rules, log_format, hashes):
        events, left_out = _good_rows(batch, domains, allowance)
        ignored += left_out
        if not len(events):
            continue
        if not count:
            _check_not_days(source, events, rules)
            if source.domain and "domain" in map(plain, batch.piece.header):
                warn_once(f"{source}: the file's own domain column is not read.")
        count += len(events)
        for domain in domains.names if source.domain is None else [events["domain"][0].as_py()]:
            spaced = batch.query.spaced_lists(domain)
            if file := item_file(log_format, domain, None):
                events, spaced = file.fill(events, domain), [*spaced, *file.spaced_lists]
            log_format.spaced_lists.setdefault(domain, set()).update(spaced)
            log_format.event_types.setdefault(domain, set()).update(batch.event_types(domain))
        # Grouping in pyarrow 10 goes wrong on columns that are cut into chunks at different rows.
        yield events.select(kept).combine_chunks()
    allowance.settle()
    if bad_rows:
        bad_rows.ignore(path, ignored)


def _rule(
    domain: str | None, source: Source, log_format: LogFormat, bad_rows: BadRows | None
) -> Rule:
    layout = log_format.settings.layout(domain)
    file = item_file(log_format, domain, bad_rows)
    wanted = []
    for name in EVENT_COLUMNS:
        column = wanted_column(name, layout, None if name == "domain" else domain)
        named = name == "domain" and source.domain is not None
        wanted.append(replace(column, spellings=[], required=False) if named else column)
    for name in log_format.features:
        column = wanted_feature(name, layout, domain)
        wanted.append(replace(column, required=False) if file and name in file.features else column)
    if log_format.settings.weighted:
        wanted.append(wanted_column("weight", layout, domain))
    return Rule(domain, layout, wanted)


def _good_rows(batch: Batch, domains: DomainNames, allowance: Allowance) -> tuple[pa.Table, int]:
    """The batch's events, and the number of its rows that are of ignored domains."""
    if not len(batch.values):
        allowance.spend(batch.malformed, 0)
        return batch.values, 0
    names, ignored = domains.respell(batch.values["domain"], ~batch.faulty)
    known = names.is_valid().to_numpy(zero_copy_only=False)
    faulty, third = (np.flatnonzero(m & ~ignored) for m in (batch.faulty, ~batch.faulty & ~known))
    bad = batch.malformed + batch.faults(faulty)
    texts = batch.values["domain"].take(third).to_pylist()
    bad += map(batch.bad_row, third.tolist(), map(domains.problem, texts))
    events = batch.values.set_column(EVENT_COLUMNS.index("domain"), "domain", names)
    good = known & ~batch.faulty & ~ignored
    allowance.spend(bad, int(np.sum(good | ignored)))
    return events if good.all() else events.filter(good), int(ignored.sum())


def _check_not_days(source: Source, events: pa.Table, rules: list[Rule]) -> None:
    """One such number could be a count of seconds; a file of nothing else is of dates."""
    seconds = events["timestamp"].to_numpy() // 1000
    low, high = SPREADSHEET_DAYS
    told = any(rule.layout.time_format not in (None, "auto") for rule in rules)
    if not told and low <= seconds.min() and seconds.max() < high:
        option = setting("time_format", source.domain)
        raise UserError(
            f"{source.path}, from data row 1: times such as {seconds[0]} may be a spreadsheet's "
            f"days or Unix seconds. Say which with {option}=spreadsheet or {option}=seconds."
        )
