import pytest

from a2dcdr.log_settings import LogSettings
from a2dcdr.serving.values import list_text, trimmed
from tests.fixtures import read_table, write_rows

LISTS = [
    *("b|a", "b, a,,b;", "b > a", "a\x1fb, c\x1f", "a\xa0|\xa0à", "", "[]", "[a, b]"),
    *("['b', 'a, c']", '["b", " a", null, "b"]', "[1, 2.50, true, [1, 2]]"),
    *(r'["caf\u00e9", "12\" vinyl", "a\/b"]', r'["\ud83d\ude00"]'),
]


def as_read(path, cells, settings):
    event = {"user_id": "u", "item_id": "i", "domain": "a", "timestamp": 1}
    write_rows(path, [event | {"tags": cell} for cell in cells])
    table = read_table(path, settings=settings, features=["tags"])
    return [text.encode() for text in table["tags"].to_pylist()]


@pytest.mark.parametrize("separator", [None, ">"])
def test_a_list_is_split_as_the_reader_splits_it(tmp_path, separator):
    settings = LogSettings(list_features="tags", list_separator=separator)
    served = [list_text(cell.encode(), separator) for cell in LISTS]
    assert served == as_read(tmp_path / "log.csv", LISTS, settings)


@pytest.mark.parametrize("cells", [["a", "à"], [" a\t", "a b "], ["\xa0 a\xa0", " à", "a\xa0b"]])
def test_values_are_trimmed_as_the_reader_trims_them(tmp_path, cells):
    values = [cell.encode() for cell in cells]
    assert trimmed(values, b"".join(values)) == as_read(tmp_path / "log.csv", cells, LogSettings())


@pytest.mark.parametrize("text", [b"\xff", b'["\xff"]', rb'["\ud83d"]'])
def test_a_list_that_is_not_unicode_keeps_its_bytes(text):
    assert list_text(text, None) == text.strip(b'["]')
