import pytest

from a2dcdr.data_tools import survey
from a2dcdr.embedding_store.root import Root
from a2dcdr.settings import Options, Settings
from a2dcdr.steps.planning import make_plan
from tests.fixtures import write_rows


@pytest.mark.parametrize("shared", [False, True])
def test_a_first_run_warns_only_if_no_user_at_all_is_in_both_domains(
    tmp_path, monkeypatch, caplog, shared
):
    monkeypatch.setattr(survey, "_SAMPLE_SIZE", 10)
    users = [*range(99), 0 if shared else 99]
    rows = [
        {"user_id": user, "item_id": 1, "domain": "ab"[time % 2], "timestamp": time}
        for time, user in enumerate(users)
    ]
    log = write_rows(tmp_path / "log.csv", rows)
    make_plan(log, Root(tmp_path / "root"), Settings(), Options(), tmp_path)
    assert ("No user is in both domains" in caplog.text) != shared
