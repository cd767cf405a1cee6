import pyarrow as pa

from a2dcdr.embedding_store import histories
from a2dcdr.embedding_store.histories import appended, split, time_text, with_recorded


def event(seconds, item=b"7", domain=b"a", label=b"1"):
    return time_text(1000 * seconds), domain, item, label


def test_timelines_come_back_from_their_stored_form():
    columns = {
        "timestamp": [[5, 10**13], [0]],
        "domain": [["a", "b"], ["a"]],
        "item_id": [["视\x1f", "\0"], ["7"]],
        "label": [[1, 0], [1]],
        "tag": [["", "ÿ"], [""]],
    }
    timelines = pa.RecordBatch.from_pydict(columns | {"user_id": [["ann", "ann"], ["bo"]]})
    ann, bo = histories.from_timelines(timelines, ["tag"])
    assert (ann.user_id, ann.last_event, split(bo.events, 1)) == (
        b"ann",
        10**13,
        [(*event(0), b"")],
    )
    events, owner = histories.to_events(pa.array([ann.events, bo.events]), ["tag"])
    assert events.to_pydict() == {name: [*lists[0], *lists[1]] for name, lists in columns.items()}
    assert owner.to_pylist() == [0, 0, 1]


def test_recording_again_replaces_and_each_domain_keeps_its_newest():
    stored = appended([event(3), event(1), event(0, domain=b"b")], 2, b"")
    stored = appended([event(2), event(3, label=b"0")], 2, stored)
    assert split(stored, 0) == [event(0, domain=b"b"), event(2), event(3, label=b"0")]


def test_a_logged_event_stands_for_one_recorded_at_about_its_time():
    logged = [event(100), event(500, b"8")]
    recorded = [event(101), event(102), event(300, b"8"), event(900)]
    assert with_recorded(logged, recorded) == sorted([*logged, *recorded[1:]])
