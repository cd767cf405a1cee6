"""Components launched one at a time, as a scheduler does."""

import platform
import shutil

import pytest

if platform.machine() == "aarch64":
    pytest.skip("TFX has no wheels for Linux on arm64.", allow_module_level=True)

from tfx.orchestration.portable.launcher import Launcher

import a2dcdr
from a2dcdr.embedding_store.root import Root
from a2dcdr.settings import Options
from a2dcdr.tfx_pipeline.local import attempting
from a2dcdr.tfx_pipeline.pipeline import create_pipeline
from tests.fixtures import SETTINGS, settings


def launch(log, root, component, run_id="monday", chosen=SETTINGS):
    with attempting(create_pipeline([log], root, chosen, Options()), root, None, run_id) as run:
        return run.launch(component)


def test_a_component_runs_only_in_its_turn_and_in_the_current_run(root, log, days, tmp_path):
    copy = shutil.copytree(root, tmp_path / "root")
    with pytest.raises(a2dcdr.UserError, match=r'Survey, ExampleGen.*got "Pusher"'):
        launch(days[0], copy, "Pusher")
    assert launch(days[0], copy, "Survey") is None
    with pytest.raises(a2dcdr.UserError, match="ExampleGen must finish before Trainer"):
        launch(days[0], copy, "Trainer")
    with pytest.raises(a2dcdr.UserError, match="Run sunday is not under way"):
        launch(days[0], copy, "ExampleGen", "sunday")
    a2dcdr.forget(copy, "u1")
    assert [path.name for path in (copy / "pipeline").iterdir()] == ["metadata.sqlite"]
    with pytest.raises(a2dcdr.UserError, match="Start it from Survey"):
        launch(days[0], copy, "ExampleGen")

    assert launch(log, copy, "Survey", "tuesday").gate["outcome"] == "nothing_new"
    assert launch(log, copy, "Publisher", "tuesday") is None


def test_a_runner_that_beam_lacks_and_a_uri_with_a_password_are_refused_at_once(log, tmp_path):
    with pytest.raises(a2dcdr.UserError, match="cannot load the runner Flnk"):
        a2dcdr.run(log, tmp_path, beam_args=["--runner=Flnk"])
    with pytest.raises(a2dcdr.UserError, match="without credentials"):
        a2dcdr.run(f"video=file://me:s3cret@{log}", tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.scale
@pytest.mark.parametrize(("min_auc", "version"), [(0, 2), (1, None)])
def test_components_that_are_stopped_or_repeated_end_the_run_once(
    root, days, tmp_path, monkeypatch, min_auc, version
):
    copy, chosen = shutil.copytree(root, tmp_path / "root"), settings(gate__min_auc=min_auc)

    def stop(*_, **__):
        raise KeyboardInterrupt

    for component in create_pipeline([], copy, SETTINGS, Options()).components:
        if component.id in ("Trainer", "Publisher"):  # Its work is done, but is not recorded.
            with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
                patch.setattr(Launcher, "_publish_successful_execution", stop)
                launch(days[0], copy, component.id, chosen=chosen)
        outcomes = [launch(days[0], copy, component.id, chosen=chosen) for _ in range(2)]
    assert [outcome.version for outcome in outcomes] == [version, version]
    manifest = Root(copy).manifest()
    assert (manifest.serving, len(manifest.versions + manifest.unlearned)) == (version or 1, 2)
