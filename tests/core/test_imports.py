"""Imports point one way, and the heavy libraries stay where they belong."""

import ast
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


def imported(folder):
    for path in (REPOSITORY / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module


@pytest.mark.parametrize("folder", sorted(FOLDERS))
def test_a_folder_imports_only_the_layers_below_it(folder):
    depth = next(i for i, layer in enumerate(LAYERS) if folder in layer)
    modules = [name.split(".") for name in imported(folder)]
    ours = {parts[1] for parts in modules if parts[0] == "a2dcdr" and parts[1:]} & FOLDERS
    assert ours <= {folder}.union(*LAYERS[:depth])
    libraries = {parts[0] for parts in modules}
    assert folder == "tfx_pipeline" or not libraries & {"tfx", "tfx_bsl", "apache_beam"}
    assert depth > 0 or not libraries & {"tensorflow", "tf_keras"}
