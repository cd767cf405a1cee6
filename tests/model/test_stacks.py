"""tfx_1_16.tar.xz has a simulated log, the root that `run` made of it on TFX 1.16, and its scores.

The SavedModel and ML Metadata's file are as that stack wrote them. Reports, TensorBoard's logs and
the components' artifacts are left out for size.
"""

import json
import platform
import shutil
from pathlib import Path

import numpy as np
import pytest

import a2dcdr
from a2dcdr.embedding_store.root import Root
from a2dcdr.times import DAY
from tests.fixtures import read_rows, write_rows


@pytest.fixture
def expected(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("tfx_1_16.tar.xz"), tmp_path)
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("expected.json").read_text())


def test_a_root_from_tfx_1_16_scores_as_it_did(expected):
    with a2dcdr.Ranker("root") as ranker:
        for user, scores in expected["scores"].items():
            options = {"timestamp": 1_736_300_000_000, "context": {"device": "phone"}}
            found = ranker.score(user, "product", ["p1", "p2", "new"], **options)
            np.testing.assert_allclose(found, scores, atol=1e-6)


@pytest.mark.scale
@pytest.mark.parametrize("train", ["fit", "run"])
def test_a_root_from_tfx_1_16_goes_on(expected, train):
    if train == "run" and platform.machine() == "aarch64":
        pytest.skip("TFX has no wheels for Linux on arm64.")
    new = [row | {"timestamp": row["timestamp"] + 6 * DAY} for row in read_rows("clicks.csv")]
    settings = a2dcdr.Settings.load(None, expected["flags"])
    assert getattr(a2dcdr, train)(write_rows("new.csv", new), "root", settings).version == 2
    entry = Root("root").manifest().entry(2)
    assert (entry.parent, entry.new_events) == (1, len(new))
