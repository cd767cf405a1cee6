"""format_1.tar.gz has a simulated log, a root of two versions that 0.1.0 made, and its scores.

The root's SavedModels are left out for size. The upgrade exports them again from the weights.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import a2dcdr
from a2dcdr.embedding_store.root import Root
from tests.fixtures import learned, read_rows, write_rows


def test_a_format_1_root_scores_the_same_and_goes_on_even_if_the_upgrade_is_interrupted(
    tmp_path, monkeypatch
):
    shutil.unpack_archive(Path(__file__).with_name("format_1.tar.gz"), tmp_path)
    monkeypatch.chdir(tmp_path)
    expected, before = json.loads(Path("expected.json").read_text()), Root("root").status()
    assert (before["format"], before["serving"]) == (1, 2)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Root, "commit", lambda *_: 1 / 0)
        a2dcdr.sync("root")

    with a2dcdr.Ranker("root") as ranker:
        for user, scores in expected["scores"].items():
            options = {"timestamp": 1_736_300_000_000, "context": {"device": "phone"}}
            found = ranker.score(user, "product", ["p1", "p2", "new"], **options)
            np.testing.assert_allclose(found, scores, atol=1e-6)
    found = a2dcdr.evaluate("clicks.csv", "root", "2025-01-01")
    assert found["auc"] == pytest.approx(expected["auc"], abs=1e-5)
    assert (a2dcdr.rollback("root"), a2dcdr.promote("root")) == (1, 2)

    old = read_rows("clicks.csv")
    new = [row | {"timestamp": row["timestamp"] + 6 * 86_400_000} for row in old]
    settings = a2dcdr.Settings.load(None, expected["flags"])
    assert a2dcdr.fit(write_rows("all.csv", old + new), "root", settings).version == 3
    entry = Root("root").manifest().entry(3)
    assert (entry.parent, entry.new_events) == (2, len(new))
    assert learned("root") == len(old + new) - entry.metrics["events"]
