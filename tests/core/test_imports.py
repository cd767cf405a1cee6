"""Imports point one way, and the heavy libraries stay where they belong."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]
LAYERS = [
    {"data_tools", "embedding_store"},
    {"model"},
    {"serving", "evaluation"},
    {"steps", "offline"},
    {"tfx_pipeline"},
    {"cli"},
]
FOLDERS = set().union(*LAYERS)


def imported(paths):
    """The parts of each imported name."""
    for path in paths:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                home = node.module.split(".") if isinstance(node, ast.ImportFrom) else []
                yield from ([*home, *alias.name.split(".")] for alias in node.names)


@pytest.mark.parametrize("folder", sorted(FOLDERS))
def test_a_folder_imports_only_the_layers_below_it(folder):
    depth = next(i for i, layer in enumerate(LAYERS) if folder in layer)
    modules = list(imported((REPOSITORY / folder).rglob("*.py")))
    ours = {parts[1] for parts in modules if parts[0] == "a2dcdr" and parts[1:]} & FOLDERS
    assert ours <= {folder}.union(*LAYERS[:depth])
    libraries = {parts[0] for parts in modules}
    assert folder == "tfx_pipeline" or not libraries & {"tfx", "tfx_bsl", "apache_beam"}
    assert depth > 0 or not libraries & {"tensorflow", "tf_keras"}


def test_the_core_imports_no_folder_nor_a_public_name_that_would():
    own = {path.stem: path for path in (REPOSITORY / "core").glob("[!_]*.py")}
    modules = list(imported(own.values()))
    assert {".".join(parts[1:2]) for parts in modules if parts[0] == "a2dcdr"} <= own.keys()
    assert not {parts[0] for parts in modules} & {"tfx", "tfx_bsl", "apache_beam"}


def test_importing_the_package_loads_no_folder():
    script = "import sys, a2dcdr; print(*(name for name in sys.modules if 'a2dcdr.' in name))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == []
