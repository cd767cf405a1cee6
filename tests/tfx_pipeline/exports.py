"""What the tests of the schedulers' exports share."""

import platform
from pathlib import Path

import pytest
import typer

from a2dcdr import Settings
from a2dcdr.cli.main import app
from a2dcdr.embedding_store.root import Root
from tests.fixtures import FLAGS

needs_tfx = pytest.mark.skipif(
    platform.machine() == "aarch64", reason="TFX has no wheels for Linux on arm64."
)

REPOSITORY = Path(__file__).parents[2]
COMPONENTS = [
    "Survey",
    "ExampleGen",
    "StatisticsGen",
    "SchemaCheck",
    "Transform",
    "Trainer",
    "Evaluator",
    "Publisher",
]
# It means something to Python, Jinja, a shell, Argo, KFP and Kubernetes.
ODD = 'it\'s "a" $(HOME) $$ `b` {{ 7 }} {{$}} {ds} {% c %} é'
SETTINGS_FLAGS = [
    f"--set={key}={value}" for key, value in (FLAGS | {"ignored_domains": ODD}).items()
]
COMMANDS = typer.main.get_command(app).commands


def export(scheduler, *arguments, out):
    """Runs the command in this process, which has TFX loaded already."""
    line = [*map(str, arguments), f"--out={out}"]
    COMMANDS["export"].commands[scheduler].main(line, standalone_mode=False)
    return out


def understood(flags):
    """What `run` makes of an exported file's flags."""
    given = COMMANDS["run"].make_context("run", list(flags)).params
    return given | {"settings": Settings.model_validate_json(given["settings_json"])}


def assert_same_auc(root, local_root, version):
    ours, theirs = (Root(path).manifest().entry(version) for path in (root, local_root))
    print(f"AUC of version {version}: {ours.metrics['auc']}, and locally {theirs.metrics['auc']}")
    assert (ours.parent, ours.new_events) == (theirs.parent, theirs.new_events)
    # Rounding differs with the number of threads, and can tip the choice of the best epoch.
    assert ours.metrics["auc"] == pytest.approx(theirs.metrics["auc"], abs=0.005)
