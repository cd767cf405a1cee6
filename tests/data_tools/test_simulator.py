import numpy as np
import pytest

from a2dcdr import UserError, simulate
from a2dcdr.data_tools.inspection import inspect_logs
from a2dcdr.data_tools.logs import BadRows, sources
from a2dcdr.log_settings import LogSettings
from tests.fixtures import read_table


def test_a_seed_repeats_a_log(tmp_path):
    for name, seed in [("a.csv", 1), ("b.csv.gz", 1), ("c.csv", 2)]:
        simulate(tmp_path / name, users=20, seed=seed)
    first, same, other = (read_table(path) for path in sorted(tmp_path.iterdir()))
    assert first == same != other


def test_taste_for_a_topic_carries_across_domains(log):
    events = read_table(log, features=["topic"]).to_pandas()
    events["label"] -= events.groupby(["user_id", "domain"]).label.transform("mean")
    taste = events.pivot_table("label", ["user_id", "topic"], "domain").dropna()
    assert np.corrcoef(taste["video"], taste["product"])[0, 1] > 0.1


@pytest.mark.parametrize("overlap", [0, 0.5, 1])
def test_overlap_is_the_share_of_users_in_both_domains(tmp_path, overlap):
    count = simulate(tmp_path / "log.csv", users=400, days=20, overlap=overlap)
    summary = inspect_logs(sources(tmp_path / "log.csv"), LogSettings(), BadRows())
    assert summary["events"] == count
    assert summary["shared_users"] / summary["users"] == pytest.approx(overlap, abs=0.06)


def test_only_a_simulated_log_is_overwritten(tmp_path):
    assert simulate(tmp_path / "log.csv", users=5) < simulate(tmp_path / "log.csv", users=50)
    (tmp_path / "mine.csv").write_text("user_id,item_id")
    with pytest.raises(UserError, match="not a simulated log"):
        simulate(tmp_path / "mine.csv", users=5)


def test_a_uri_is_not_taken_for_a_folders_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match="local path"):
        simulate("file:///log.csv", users=5)
