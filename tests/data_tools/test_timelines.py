from unittest.mock import patch

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from a2dcdr.data_tools import timelines
from a2dcdr.data_tools.shards import NEVER, Sharding, by_shard, regroup
from tests.fixtures import read_table

DOMAINS = ["a", "b"]
LOGS = st.lists(
    st.tuples(st.integers(0, 2), st.sampled_from(DOMAINS), st.integers(0, 12)),
    min_size=1,
    max_size=60,
)


def table(log):
    user, domain, time = map(list, zip(*log, strict=True))
    columns = {"user_id": [*map(str, user)], "domain": domain, "timestamp": time}
    columns |= {"item_id": [f"{i:02}" for i in range(len(log))], "label": [1] * len(log)}
    return pa.table(columns | {"user_hash": pa.array(user, pa.uint64())})


def ordered(log):
    return timelines.in_order([table(log)], [])


def history(events, user, time, limit):
    earlier = [e for e in events if e["user_id"] == user and e["timestamp"] < time]
    return [[e["item_id"] for e in earlier if e["domain"] == name][-limit:] for name in DOMAINS]


def each(batch):
    return [timelines.flatten(batch[i : i + 1])[0].to_pylist() for i in range(len(batch))]


@given(LOGS, st.integers(1, 4), st.integers(1, 5), st.integers(0, 8))
def test_each_event_is_scored_once_with_the_history_it_has_in_the_whole_log(
    log, limit, size, since
):
    events = ordered(log)
    with patch.object(timelines, "MAX_SCORED", size):
        cut = each(timelines.cut(events, DOMAINS, limit, since, until=11))
    everything, scored = events.to_pylist(), []
    for timeline in cut:
        assert len(timeline) <= size + 4 * limit
        for event in filter(lambda event: event["scored"], timeline):
            scored.append(event["item_id"])
            moment = event["user_id"], event["timestamp"], limit
            assert history(timeline, *moment) == history(everything, *moment)
    assert scored == [e["item_id"] for e in everything if since <= e["timestamp"] < 11]


@given(LOGS, st.integers(1, 4))
def test_latest_is_the_history_of_a_request_after_the_log(log, limit):
    events = ordered(log)
    latest = each(timelines.latest(events, DOMAINS, limit))
    assert len(latest) == len({user for user, _, _ in log})
    for timeline in latest:
        user = timeline[0]["user_id"]
        assert history(timeline, user, 99, 99) == history(events.to_pylist(), user, 99, limit)


def test_shards_hold_whole_users_and_every_event(log, tmp_path):
    events = read_table(log)
    pieces = [*by_shard(events[:999], 3), *by_shard(events[999:], 3)]
    shards = [pa.concat_tables(group) for _, group in regroup(pieces, tmp_path)]
    assert len(shards) == 3
    assert sum(map(len, shards)) == len(events)
    assert sum(len(s["user_id"].unique()) for s in shards) == len(events["user_id"].unique())


@given(LOGS, st.integers(1, 3), st.integers(2, 12), st.integers(0, 12), st.integers(0, 60))
def test_a_busy_user_is_cut_by_time_and_no_history_changes(log, limit, size, held_out, middle):
    events, everything, groups = table(log), ordered(log), {}
    sharding = Sharding.of(events, len(events), 0, size)
    for piece in (events[:middle], events[middle:]):
        for shard, part in sharding.divide(piece, limit, held_out):
            groups.setdefault(shard, []).append(part)
    scored, latest = [], []
    for shard, parts in groups.items():
        own = timelines.in_order(parts, [])
        for timeline in each(timelines.cut(own, DOMAINS, limit, shard.since, shard.until)):
            for event in filter(lambda event: event["scored"], timeline):
                scored.append(event["item_id"])
                moment = event["user_id"], event["timestamp"], limit
                assert history(timeline, *moment) == history(everything.to_pylist(), *moment)
        if shard.until == NEVER:
            latest += each(timelines.latest(own, DOMAINS, limit, held_out))
    assert sorted(scored) == events["item_id"].to_pylist()
    latest.sort(key=lambda timeline: timeline[0]["user_id"])
    assert latest == each(timelines.latest(everything, DOMAINS, limit, held_out))


def test_no_shard_is_much_larger_than_the_rest_when_one_user_has_most_events():
    events = table([(max(0, n % 1000 - 900), DOMAINS[n % 2], n) for n in range(20_000)])
    sample = events.take(list(range(0, 20_000, 7)))
    pieces = Sharding.of(sample, len(events), 0, 1000).divide(events, 50, 18_000)
    assert max(len(piece) for _, piece in pieces) < 1300
