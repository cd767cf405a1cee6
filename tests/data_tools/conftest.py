import gzip

import pyarrow as pa
import pytest

from a2dcdr.data_tools.logs import LogFormat, read_logs, sources
from a2dcdr.log_settings import LogSettings


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a file into a fresh working folder, and gives its name."""
    monkeypatch.chdir(tmp_path)

    def write(name, content):
        content = content if isinstance(content, bytes) else content.encode()
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
        return name

    return write


@pytest.fixture
def read():
    """Reads logs with the given settings, and gives each column as a list."""

    def read(*logs, bad_rows=None, schema=None, **settings):
        log_format = LogFormat.of(LogSettings(**settings), schema)
        tables = list(read_logs(sources(logs), log_format, bad_rows))
        return pa.concat_tables(tables).to_pydict() if tables else {}

    return read
