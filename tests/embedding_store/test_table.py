import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from a2dcdr.embedding_store import table as table_module
from a2dcdr.embedding_store.segment import NO_KEYS, Link
from a2dcdr.embedding_store.table import MAX_SEGMENTS, Table
from a2dcdr.errors import StoreError

UNIVERSE = np.array([-(2**63), *range(-100, 100), 2**63 - 1])
SOME = st.sets(st.sampled_from(UNIVERSE.tolist()), max_size=6)


def saved(table, folder, version):
    table.save(folder / str(version) / "rows", version)
    return opened(folder, version)


def opened(folder, version):
    return Table.open(folder / str(version) / "rows", Link(version=version, stamp=version), folder)


def updated(table, keys, version):
    keys = np.array(sorted(keys), np.int64)
    names = np.array([b"%d" % key * (version % 3) for key in keys], object)
    return table.updated(keys, values=np.full((len(keys), 2), version), name=names)


@given(st.lists(st.tuples(SOME, SOME), max_size=14))
def test_a_chain_of_versions_behaves_as_a_dictionary(tmp_path_factory, changes):
    folder, table, expected = tmp_path_factory.mktemp("chain"), Table.of(NO_KEYS), {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(table_module, "_PIECE", 64)
        for version, (added, removed) in enumerate([(UNIVERSE[::2], ()), *changes], 1):
            table = updated(table, added, version).without(np.array(list(removed), np.int64))
            table = saved(table, folder, version)
            expected = {
                k: v
                for k, v in (expected | dict.fromkeys(added, version)).items()
                if k not in removed
            }
            assert table.get("values", UNIVERSE)[:, 0].tolist() == [
                expected.get(k, 0) for k in UNIVERSE
            ]
            cold = table.find(UNIVERSE)
            table.warm("values")
            np.testing.assert_equal(table.find(UNIVERSE), cold)
            assert table.size == len(expected)
            assert len(table.segments) <= MAX_SEGMENTS
        scanned = [pair for piece in table.scan("name") for pair in zip(*piece, strict=True)]
    assert scanned == [(key, b"%d" % key * (expected[key] % 3)) for key in sorted(expected)]


@pytest.mark.parametrize("spread", [2**63, 2**20])
def test_a_large_table_finds_its_keys_however_they_are_spread(spread):
    drawn = np.unique(np.random.default_rng(0).integers(-spread, spread, 200_000))
    asked = np.concatenate([UNIVERSE, drawn])
    positions, found = Table.of(drawn[::2]).find(asked)
    np.testing.assert_array_equal(found, np.isin(asked, drawn[::2]))
    np.testing.assert_array_equal(drawn[::2][positions[found]], asked[found])


@pytest.fixture
def chain(tmp_path):
    table = saved(updated(Table.of(NO_KEYS), UNIVERSE, 1), tmp_path, 1)
    for version in (2, 3):
        table = saved(updated(table, [version], version), tmp_path, version)
    assert [len(segment) for segment in table.segments] == [1, 1, len(UNIVERSE)]
    return tmp_path


@pytest.mark.parametrize("name", ["keys.bin", "values.bin", "name.text.bin", "segment.json"])
@pytest.mark.parametrize("kept", [None, 0, -4])
def test_a_file_missing_or_cut_short_is_an_error(chain, name, kept):
    path = chain / "1" / "rows" / name
    path.unlink() if kept is None else path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(StoreError, match="damaged"):
        opened(chain, 3)


@pytest.mark.parametrize("substitute", [None, "1", "3"])
def test_a_delta_skipped_or_repeated_is_an_error(chain, substitute):
    shutil.rmtree(chain / "2")
    if substitute:
        shutil.copytree(chain / substitute, chain / "2")
    with pytest.raises(StoreError, match="damaged"):
        opened(chain, 3)
