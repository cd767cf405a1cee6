"""The real pipeline, started from the command line."""

import json
import platform
import shutil
import sys

import pytest

if platform.machine() == "aarch64":
    pytest.skip("TFX has no wheels for Linux on arm64.", allow_module_level=True)

import tensorflow_model_analysis as tfma
from tfx.orchestration.metadata import Metadata, sqlite_metadata_connection_config

import a2dcdr
from a2dcdr.embedding_store.root import Root
from a2dcdr.tfx_pipeline.schedule import COMPONENTS
from tests.fixtures import FLAGS, SETTINGS, command, read_rows, settings, write_rows
from tests.servers import Node


@pytest.fixture(scope="module")
def pipeline(log, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pipeline")
    (folder / "model.py").write_text("raise SystemExit('a module of the user was imported')")
    flags = [f"--set={name}={value}" for name, value in FLAGS.items()]
    result = command("run", log, "--root", "my root", "--json", *flags, cwd=folder)
    assert result.returncode == 0, result.stderr
    return folder / "my root", result


def test_run_gives_fits_model_and_histories(pipeline, fitted):
    (root, result), (fitted_root, outcome) = pipeline, fitted
    printed = json.loads(result.stdout)
    assert printed["version"] == 1
    # Rounding differs with the number of threads, and can tip the choice of the best epoch.
    assert printed["metrics"]["auc"] == pytest.approx(outcome.metrics["auc"], abs=0.005)
    ours, theirs = (json.loads(Root(p).version(1).curves.read_text()) for p in (root, fitted_root))
    assert ours[0]["loss/click"] == pytest.approx(theirs[0]["loss/click"], rel=1e-3)
    ours, theirs = (Root(path).histories.read(b"u1") for path in (root, fitted_root))
    assert ours == theirs != b""


def test_only_our_own_lines_reach_the_terminal(pipeline):
    lines = pipeline[1].stderr.splitlines()
    assert [line.split()[1] for line in lines if line.startswith("Component")] == [*COMPONENTS]
    assert {line.split()[0] for line in lines} <= {
        "Component",
        "Domain",
        "Feature",
        "Epoch",
        "Refitting",
        "Report:",
        "Published",
    }


def test_ml_metadata_records_each_component_and_tfma_slices_by_domain(pipeline):
    root, result = pipeline
    config = sqlite_metadata_connection_config(str(root / "pipeline" / "metadata.sqlite"))
    with Metadata(config) as metadata:
        executions = metadata.store.get_executions()
        [evaluation] = metadata.store.get_artifacts_by_type("ModelEvaluation")
    assert [run.last_known_state for run in executions] == [executions[0].COMPLETE] * len(
        COMPONENTS
    )
    slices = tfma.load_eval_result(evaluation.uri).get_metrics_for_all_slices()
    for name, exact in json.loads(result.stdout)["metrics"]["domains"].items():
        binned = slices[(("domain", name),)]["auc"]["doubleValue"]
        assert binned == pytest.approx(exact["auc"], abs=1e-3)


def test_a_second_run_continues_as_fit_does_and_keeps_the_password_out_of_the_root(
    root, continued, days, tmp_path
):
    copy = shutil.copytree(root, tmp_path / "root")
    weighted = write_rows(tmp_path / "day.csv", [row | {"w": 1} for row in read_rows(days[0])])
    with Node(tmp_path, "--requirepass", "s3cret") as node:
        url, chosen = node.url.replace("//", "//:s3cret@"), settings(columns__weight="w")
        outcome = a2dcdr.run(weighted, copy, chosen, store=url)
        assert a2dcdr.run(weighted, copy, chosen, store=url).gate["outcome"] == "nothing_new"
        with a2dcdr.Ranker(copy, store=url) as ranker:
            assert ranker.version == outcome.version == 2
    expected = Root(continued).manifest().entry(2).metrics["auc"]
    assert outcome.metrics["auc"] == pytest.approx(expected, abs=1e-4)
    assert not [
        path for path in copy.rglob("*") if path.is_file() and b"s3cret" in path.read_bytes()
    ]
    with Metadata(
        sqlite_metadata_connection_config(str(copy / "pipeline/metadata.sqlite"))
    ) as kept:
        examples = kept.store.get_artifacts_by_type("Examples")[0]
    assert examples.properties["span"].int_value == 2


def test_a_refused_model_of_positives_without_features_is_not_published(
    log, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(sys, "argv", ["train.py", "-v", "quiet"])  # TFX has a -v of its own.
    columns = ["user_id", "item_id", "domain", "timestamp"]
    rows = [{name: row[name] for name in columns} for row in read_rows(log) if row["label"]]
    strict = settings(item_features="", context_features="", gate__min_auc=0.99)
    outcome = a2dcdr.run(write_rows(tmp_path / "log.csv", rows), tmp_path, strict)
    assert (outcome.version, outcome.gate["outcome"]) == (None, "refused")
    assert Root(tmp_path).status()["serving"] is None
    assert sys.argv == ["train.py", "-v", "quiet"]
    assert not [r.msg for r in caplog.records if r.name == "absl" and r.levelname == "WARNING"]


def test_a_mistake_found_inside_the_pipeline_is_still_a_user_error(log, tmp_path):
    rows = read_rows(log)
    rows[4]["price"] = "cheap"
    with pytest.raises(a2dcdr.UserError, match=r'data row 5: .*"cheap".*=price\.'):
        a2dcdr.run(write_rows(tmp_path / "log.csv", rows), tmp_path, SETTINGS)
