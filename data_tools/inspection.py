"""Answers "is my data fit for this?" from one pass over the logs."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from a2dcdr.data_tools.cells import NO_NUMBER, NUMBER
from a2dcdr.data_tools.event_types import check_positive_labels, unused_labels
from a2dcdr.data_tools.fold import Fold
from a2dcdr.data_tools.leaks import find_leaks
from a2dcdr.data_tools.log_format import check_feature_names
from a2dcdr.data_tools.logs import BadRows, LogFormat, Source, read_logs
from a2dcdr.data_tools.ragged import Array
from a2dcdr.data_tools.survey import Survey, survey
from a2dcdr.errors import UserError
from a2dcdr.log_settings import LogSettings
from a2dcdr.times import to_iso

_MANY_DUPLICATES = 0.01


def inspect_logs(
    logs: Sequence[Source], settings: LogSettings, bad_rows: BadRows
) -> dict[str, Any]:
    """`problems` would stop a run. `warnings` would not, but deserve a look."""
    log_format = replace(LogFormat.of(settings), fingerprints=True)
    tallies: dict[str, _Tally] = defaultdict(_Tally)
    found = survey(_tallied(read_logs(logs, log_format, bad_rows), tallies))
    report, problems = _counts(found, tallies), []

    @contextmanager
    def noting() -> Iterator[None]:
        try:
            yield
        except UserError as error:
            problems.append(str(error))

    with noting():
        check_feature_names(settings)
    with noting():
        check_positive_labels(log_format)
    with noting():
        found.domains()
    if found.first_event == found.last_event:
        problems.append("Every event has the same time. Check the timestamp column.")
    report["features"] = {}
    for name in log_format.features:
        with noting():
            report["features"][name] = _feature(found, name, settings)
    numeric = [name for name, feature in report["features"].items() if feature["kind"] == "numeric"]
    if not all(_plain_numbers(found.sample[name]) for name in numeric):
        # A run reads its logs again once it has guessed the kinds, and may stop only then.
        with noting():
            deque(read_logs(logs, replace(log_format, numeric=numeric), bad_rows), maxlen=0)
    return report | {
        "duplicates": sum(details["duplicates"] for details in report["details"].values()),
        "bad_rows": bad_rows.count,
        "ignored_rows": bad_rows.ignored,
        "problems": problems + [str(leak) for leak in find_leaks(found, settings)],
        "warnings": [*unused_labels(log_format), *_warnings(found, report, settings)],
    }


class _Tally:
    """What the survey does not keep of a domain. Finding duplicates takes 8 bytes an event."""

    def __init__(self) -> None:
        self._hashes: list[Array] = []
        self._lengths = Fold(_sum_by_user)
        self._items: Fold[pa.Array] = Fold(lambda parts: pa.concat_arrays(parts).unique())
        self._last = 0

    def add(self, events: pa.Table) -> None:
        self._hashes.append(events["event_hash"].to_numpy().copy())
        ones = np.ones(len(events), dtype=np.int64)
        self._lengths.add(pa.table({"user": events["user_hash"], "length": ones}))
        self._items.add(events["item_id"].unique())
        self._last = max(self._last, pc.max(events["timestamp"]).as_py())

    def users(self) -> Array:
        return self._lengths.result()["user"].to_numpy()

    def item_count(self) -> int:
        return len(self._items.result())

    def figures(self) -> dict[str, Any]:
        hashes = np.concatenate(self._hashes)
        hashes.sort()
        lengths = self._lengths.result()["length"].to_numpy()
        median, p90, longest = np.quantile(lengths, [0.5, 0.9, 1], method="lower").tolist()
        return {
            "last_event": to_iso(self._last),
            "users": len(lengths),
            "history_lengths": {"median": median, "p90": p90, "max": longest},
            "duplicates": int(np.sum(hashes[1:] == hashes[:-1])),
        }


def _counts(found: Survey, tallies: dict[str, _Tally]) -> dict[str, Any]:
    users = np.concatenate([tally.users() for tally in tallies.values()])
    _, domains_of_user = np.unique(users, return_counts=True)
    domains, details = {}, {}
    for name, tally in sorted(tallies.items()):
        skips, clicks = found.labels[name, 0], found.labels[name, 1] + found.labels[name, None]
        domains[name] = {"events": skips + clicks, "items": tally.item_count(), "clicks": clicks}
        details[name] = {
            "click_rate": clicks / (skips + clicks) if skips else None,
            "first_event": to_iso(found.first_events[name]),
            **tally.figures(),
        }
    return {
        "events": found.events,
        "users": len(domains_of_user),
        "shared_users": int(np.sum(domains_of_user > 1)),
        "first_event": to_iso(found.first_event),
        "last_event": to_iso(found.last_event),
        "domains": domains,
        "details": details,
    }


def _sum_by_user(parts: list[pa.Table]) -> pa.Table:
    sums = pa.concat_tables(parts).group_by("user").aggregate([("length", "sum")])
    return pa.table({"user": sums["user"], "length": sums["length_sum"]})


def _tallied(tables: Iterable[pa.Table], tallies: dict[str, _Tally]) -> Iterator[pa.Table]:
    for events in tables:
        needed = events.select(["event_hash", "user_hash", "item_id", "timestamp"])
        for name in events["domain"].unique().to_pylist():
            tallies[name].add(needed.filter(pc.equal(events["domain"], name)))
        yield events.drop(["event_hash"])


def _feature(found: Survey, name: str, settings: LogSettings) -> dict[str, Any]:
    feature = found.feature(name, settings, found.last_event + 1)
    filled = pc.not_equal(found.sample[name], "").cast(pa.int8())
    domains = found.sample["domain"]
    return {
        "kind": "list" if feature.slots else "numeric" if feature.numeric else "categorical",
        "filled": {
            domain: pc.mean(filled.filter(pc.equal(domains, domain))).as_py()
            for domain in sorted(domains.unique().to_pylist())
        },
    }


def _plain_numbers(values: pa.ChunkedArray) -> bool:
    distinct = pc.utf8_lower(values.unique())
    blank = pc.is_in(distinct, pa.array(NO_NUMBER))
    return pc.all(pc.or_(blank, pc.match_substring_regex(distinct, NUMBER))).as_py()


def _warnings(found: Survey, report: dict[str, Any], settings: LogSettings) -> Iterator[str]:
    if len(report["domains"]) > 1 and not report["shared_users"]:
        yield (
            "No user is in both domains, so nothing can transfer. Check that both have the same "
            "user ids, and that the user and item columns are not swapped."
        )
    unlabelled = sum(found.labels[domain, None] for domain in report["domains"])
    if unlabelled == found.events and settings.columns.label != "":
        yield (
            "No event has a label, so each counts as a click. If a column tells clicks from skips, "
            "name it with --set columns.label=NAME."
        )
    for domain, details in report["details"].items():
        if details["duplicates"] > _MANY_DUPLICATES * report["domains"][domain]["events"]:
            yield (
                f'{details["duplicates"]:,} events of "{domain}" repeat the user, item, time and '
                "label of another. Each counts as an event: check that no rows were exported twice."
            )
    for name, feature in report["features"].items():
        for domain, share in feature["filled"].items():
            if not share and settings.layout(domain).feature_columns.get(name) != "":
                yield f'{name} has no values in "{domain}".'
        undeclared = feature["kind"] == "categorical" and name not in settings.categorical_features
        first_values = found.sample[name][:1000]
        if undeclared and pc.any(pc.match_substring_regex(first_values, r"^\[.*\]$|\|")).as_py():
            yield f"{name} looks like lists. To split them, add --set list_features={name}."
