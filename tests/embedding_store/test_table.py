import numpy as np
import pytest

from a2dcdr import UserError
from a2dcdr.embedding_store.table import Table

TABLE = Table(np.array([-(2**63), -5, 9]), np.arange(6, dtype=np.float32).reshape(3, 2))


def test_rows_are_found_by_key_after_saving(tmp_path):
    TABLE.save(tmp_path)
    table = Table.open(tmp_path)
    positions, found = table.find(np.array([9, 0, -5, 2**63 - 1]))
    assert found.tolist() == [True, False, True, False]
    assert table.values[positions[found]].tolist() == [[4, 5], [2, 3]]


@pytest.mark.parametrize("name", ["keys.npy", "values.npy"])
@pytest.mark.parametrize("kept", [None, 0, -4])
def test_a_file_missing_or_cut_short_is_an_error(tmp_path, name, kept):
    TABLE.save(tmp_path)
    path = tmp_path / name
    path.unlink() if kept is None else path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(UserError, match="damaged"):
        Table.open(tmp_path)
