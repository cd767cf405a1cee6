import inspect
import re
import runpy
import sys
from pathlib import Path

import a2dcdr

REPOSITORY = Path(__file__).parents[2]


def test_the_page_and_the_package_list_the_same_names():
    page = (REPOSITORY / "docs" / "python.md").read_text(encoding="utf-8")
    listed = re.findall(r"`(\w+)`", "".join(re.findall(r"(?m)^\|.*?\|", page)))
    typed = re.findall(r"import (\w+) as \1", inspect.getsource(a2dcdr))
    assert sorted(listed) == sorted(typed) == sorted({*dir(a2dcdr), "run"})


def test_every_public_name_is_there_and_has_a_docstring():
    assert [name for name in a2dcdr.__all__ if not inspect.getdoc(getattr(a2dcdr, name))] == []


def test_run_is_not_listed_without_tfx(monkeypatch):
    monkeypatch.setitem(sys.modules, "tfx", None)
    assert set(runpy.run_path(a2dcdr.__file__)["__all__"]) == set(a2dcdr.__all__) - {"run"}


def test_the_example_of_a_model_of_ones_own_learns():
    losses = runpy.run_path(str(REPOSITORY / "examples" / "own_model.py"))["main"]()
    assert losses["loss"][-1] < losses["loss"][0]
    assert losses["val_loss"][-1] < 0.62 < losses["val_loss"][0]  # Guessing gives 0.69.
