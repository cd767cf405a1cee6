import numpy as np
import pytest

from a2dcdr.errors import UserError
from a2dcdr.offline.reproduction.pairs import find_pairs, read_pair
from tests.offline import tastes


@pytest.fixture
def data(tmp_path):
    return tastes.write_pair(tmp_path)


def test_a_pair_is_found_once_under_either_name(data):
    assert find_pairs(data) == find_pairs(data, "cloth_sport") == ["sport_cloth"]
    with pytest.raises(UserError, match=r'no pair "food_kitchen"\. It has sport_cloth'):
        find_pairs(data, "food_kitchen")
    with pytest.raises(UserError, match="holds no pair"):
        find_pairs(data / "sport_cloth")


def test_a_file_saved_on_windows_reads_the_same(data):
    before, path = read_pair(data, "sport_cloth").digest(), data / "cloth_sport/train.txt"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert read_pair(data, "sport_cloth").digest() == before


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"u1\ti1\t1\nu1\ti2\t0\n", r"train.txt, line 2: expected a user, an item and 1"),
        (b"user\titem\tlabel\n", "line 1"),
        (b"u1,i1,1\n", "separated by tabs"),
        ("u1\ti1\t1\n".encode("utf-16"), "not UTF-8"),
        (b"\n", "is empty"),
    ],
)
def test_a_bad_file_is_named(data, content, message):
    (data / "cloth_sport/train.txt").write_bytes(content)
    with pytest.raises(UserError, match=message):
        read_pair(data, "sport_cloth")


def test_rows_that_cannot_be_tested_are_left_out_with_a_warning(data, caplog):
    before = read_pair(data, "sport_cloth").digest()
    trained = (data / "sport_cloth/train.txt").read_text().splitlines()[0]
    with (data / "sport_cloth/test.txt").open("a") as file:
        file.write(f"u1\tunknown\t1\nunknown\ti1\t1\n{trained}\n")
    caplog.clear()
    assert read_pair(data, "sport_cloth").digest() == before
    assert "sport_cloth/test.txt: left out" in caplog.text


def test_validation_takes_its_rows_from_the_training_file(data):
    pair = read_pair(data, "sport_cloth")
    inner = pair.for_validation()
    for whole, rest, test in zip(pair.graph, inner.graph, inner.tests, strict=True):
        assert np.all(whole[test.users, test.items])
        assert not np.any(rest[test.users, test.items])
