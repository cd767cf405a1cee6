import pyarrow as pa
import pytest

from a2dcdr.embedding_store.histories import Histories

USER = "ann'; DROP TABLE events; --"


def events(times, domain="a"):
    common = {"user_id": USER, "domain": domain, "item_id": "7", "label": 1, "tag": '视"'}
    return pa.Table.from_pylist([common | {"timestamp": time} for time in times])


@pytest.fixture
def histories(tmp_path):
    histories = Histories(tmp_path / "h?.sqlite")
    histories.add([events([1, 2, 2])], ["tag"], 4)
    return histories


def times(histories):
    return [(event[1], event[0]) for event in histories.read(USER.encode(), [])]


def test_events_come_back_as_logged(histories):
    assert histories.read(USER.encode(), ["tag"])[0] == (1, b"a", b"7", 1, '视"'.encode())
    assert histories.read(b"stranger\xff", ["tag"]) == []


def test_a_logs_duplicates_are_kept_but_adding_it_again_changes_nothing(histories):
    histories.add([events([1, 2, 2])], ["tag"], 4)
    assert times(histories) == [(b"a", 1), (b"a", 2), (b"a", 2)]


def test_each_domain_keeps_its_newest_events(histories):
    histories.add([pa.concat_tables([events([0, 5, 6]), events([0], "b")])], ["tag"], 4)
    assert times(histories) == [(b"a", 2), (b"a", 2), (b"a", 5), (b"a", 6), (b"b", 0)]


def test_an_interrupted_write_adds_nothing(histories):
    def failing():
        yield events([9])
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        histories.add(failing(), ["tag"], 4)
    assert len(times(histories)) == 3


def test_a_reader_sees_a_later_write_and_an_idle_file_needs_no_side_files(histories, tmp_path):
    assert [path.name for path in tmp_path.iterdir()] == ["h?.sqlite"]
    assert len(times(histories)) == 3
    histories.add([events([9])], ["tag"], 4)
    assert len(times(histories)) == 4
