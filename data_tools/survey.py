"""One pass over the logs, to learn what must be known before timelines can be cut."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from a2dcdr.data_tools.cells import LIST_SEPARATOR, NO_NUMBER, NUMBER
from a2dcdr.data_tools.ragged import Array
from a2dcdr.data_tools.schema import Domain, Feature
from a2dcdr.errors import UserError
from a2dcdr.log_settings import LogSettings
from a2dcdr.times import DAY

_SAMPLE_SIZE = 1_000_000
_BUCKETS = 32
_MOST_CATEGORY_CODES = 100
_WHOLE_LISTS = 0.99
_FEWEST_SLOTS, _MOST_SLOTS = 2, 8
_ID_NAME = re.compile(r"(\b|_)(id|ID|Id)s?$|[a-z](Id|ID)s?$")


@dataclass(frozen=True)
class Survey:
    """Exact counts and times, and a uniform sample of the events: all of them in a small log."""

    labels: Counter[tuple[str, int | None]]
    first_events: dict[str, int]
    last_event: int
    sample: pa.Table

    @property
    def events(self) -> int:
        return self.labels.total()

    @property
    def first_event(self) -> int:
        return min(self.first_events.values())

    def domains(self) -> tuple[Domain, ...]:
        names = sorted(self.first_events)
        if len(names) != 2:
            listed = ", ".join(f'"{name}"' for name in names[:5]) + ", ..." * (len(names) > 5)
            raise UserError(f"Expected events of two domains, found {len(names)}: {listed}.")
        for name in names:
            skips, clicks, blank = (self.labels[name, label] for label in (0, 1, None))
            if blank and skips:
                raise UserError(
                    f'Domain "{name}" has skips, but {blank:,} of its events have no label. '
                    "Give each a label of 0 or 1."
                )
            if not clicks and not blank:
                raise UserError(f'Domain "{name}" has no clicks to learn from: every label is 0.')
        return tuple(Domain(name=name, has_skips=self.labels[name, 0] > 0) for name in names)

    def newest(self, share: float, until: int | None = None) -> int:
        """The time from which the newest `share` of the events before `until` run."""
        times = np.sort(self.sample["timestamp"].to_numpy())
        times = times if until is None else times[times < until]
        if not len(times):
            return self.first_event + 1
        return max(int(times[int(len(times) * (1 - share))]), self.first_event + 1)

    def covers_the_clock(self) -> bool:
        """False for a log of dates without times, or of a few hours."""
        hours = self.sample["timestamp"].to_numpy() % DAY // (DAY // 24)
        return len(np.unique(hours)) >= 18

    def feature(self, name: str, settings: LogSettings, until: int) -> Feature:
        """Describes a column from the events before `until`, and guesses its kind if not told."""
        if name in settings.list_features:
            lengths = pc.count_substring(self.sample[name], LIST_SEPARATOR).to_numpy() + 1
            enough = np.quantile(lengths, _WHOLE_LISTS, method="higher")
            return Feature(name=name, slots=int(np.clip(enough, _FEWEST_SLOTS, _MOST_SLOTS)))
        if name in settings.categorical_features:
            return Feature(name=name)
        values = self.sample.filter(pc.less(self.sample["timestamp"], until))[name]
        values = values.filter(pc.not_equal(values, ""))
        if name not in settings.numeric_features and not _looks_numeric(name, values.unique()):
            return Feature(name=name)
        numbers = _numbers(pc.replace_substring(values, ",", "."))
        levels = np.linspace(0, 1, _BUCKETS + 1)[1:-1]
        boundaries = np.quantile(numbers, levels, method="lower") if len(numbers) else numbers
        return Feature(name=name, boundaries=tuple(np.unique(boundaries).tolist()))


def _numbers(values: pa.Array) -> Array:
    numbers = values.filter(pc.match_substring_regex(values, NUMBER)).cast(pa.float64())
    return np.nan_to_num(numbers.to_numpy())


def _holds_quantities(distinct: pa.Array) -> bool:
    """Fractions, or many different whole numbers. A few whole numbers are category codes."""
    numbers = _numbers(distinct)
    blanks = pc.is_in(pc.utf8_lower(distinct), value_set=pa.array(NO_NUMBER)).true_count
    if len(numbers) <= 0.9 * (len(distinct) - blanks):
        return False
    return len(numbers) > _MOST_CATEGORY_CODES or bool(np.any(numbers % 1))


def _looks_numeric(name: str, distinct: pa.Array) -> bool:
    if _ID_NAME.search(name):
        return False
    if _holds_quantities(distinct):
        return True
    if not _holds_quantities(pc.replace_substring(distinct, ",", ".")):
        return False
    # No list has a member such as the 05 of 17,05.
    if pc.any(pc.match_substring_regex(distinct, r",0(\d|\d{3,})$")).as_py():
        return True
    example = distinct.filter(pc.match_substring(distinct, ","))[0].as_py()
    raise UserError(
        f'{name} holds values such as "{example}", which may be numbers or lists. Say '
        f"which with --set numeric_features={name} or list_features={name}; "
        f"categorical_features={name} takes each value whole."
    )


def survey(tables: Iterable[pa.Table]) -> Survey:
    labels: Counter[tuple[str, int | None]] = Counter()
    first_events: dict[str, int] = {}
    last_event = 0
    sample: list[pa.Table] = []
    rate, random = 1.0, np.random.default_rng(0)
    for events in filter(len, tables):
        figures = [("timestamp", name) for name in ("count", "min", "max")]
        for row in events.group_by(["domain", "label"]).aggregate(figures).to_pylist():
            domain, first = row["domain"], row["timestamp_min"]
            labels[domain, row["label"]] += row["timestamp_count"]
            first_events[domain] = min(first, first_events.get(domain, first))
            last_event = max(last_event, row["timestamp_max"])
        sample.append(events.drop(["user_id", "item_id"]).filter(random.random(len(events)) < rate))
        if sum(map(len, sample)) > _SAMPLE_SIZE:
            sample = [piece.filter(random.random(len(piece)) < 0.5) for piece in sample]
            rate /= 2
    if not labels:
        raise UserError("The log holds no events.")
    return Survey(labels, first_events, last_event, pa.concat_tables(sample).combine_chunks())
