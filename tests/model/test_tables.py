import numpy as np

from a2dcdr.embedding_store.segment import Link
from a2dcdr.embedding_store.table import Table
from a2dcdr.model.tables import Tables, lazy_column

KEYS, SEEN = np.arange(6), np.array([0, 50, 10, 40, 20, 30])
TABLES = Tables(
    rows=Table.of(KEYS[:5], values=SEEN[:5]),
    counts=Table.of(KEYS, last_seen=SEEN),
    items=Table.of(KEYS, as_of=SEEN * [1, -1, 1, 1, 1, 1]),
)


def keys(table):
    return np.concatenate([keys for (keys,) in table.scan()]).tolist()


def test_capacity_evicts_the_rows_seen_longest_ago_with_their_counts():
    tables = TABLES.within(3, spared=KEYS[:1])
    assert (keys(tables.rows), keys(tables.counts)) == ([0, 1, 3], [0, 1, 3, 5])
    assert TABLES.within(5, KEYS[:1]) is TABLES


def test_expiry_takes_rows_counts_and_items():
    tables = TABLES.expired(35, spared=KEYS[:1], spared_items=KEYS[2:3])
    assert (keys(tables.rows), keys(tables.counts)) == ([0, 1, 3], [0, 1, 3])
    assert keys(tables.items) == [1, 2, 3]


def test_a_lazy_column_is_saved_a_piece_at_a_time(tmp_path):
    many, asked = np.arange(200_000), []

    def doubled(positions):
        asked.append(len(positions))
        return 2 * positions

    table = TABLES.rows.updated(many, values=lazy_column(doubled)).without(KEYS[:1])
    table.save(tmp_path / "rows", stamp=1)
    saved = Table.open(tmp_path / "rows", Link(version=1, stamp=1), tmp_path)
    np.testing.assert_equal(saved.get("values", many), 2 * many)
    assert (saved.size, max(asked)) == (len(many) - 1, 65_536)
