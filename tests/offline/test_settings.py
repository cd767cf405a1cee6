import re
from pathlib import Path

import pytest

from a2dcdr.offline.settings import GraphSettings

PAGE = (Path(__file__).parents[2] / "docs/paper.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(("column", "recipe"), [(1, "tuned"), (2, "paper")])
def test_the_docs_give_every_setting_of_a_recipe(column, recipe):
    rows = re.findall(r"^\| `(\w+)` \| (\S+) \| (\S+) \|", PAGE.split("## Recipes")[1], re.M)
    listed = GraphSettings.load(None, {row[0]: row[column] for row in rows})
    expected = GraphSettings.recipe(recipe).model_dump()
    expected["source_share"] = round(expected["source_share"], 3)
    assert listed.model_dump(exclude_unset=True) == expected


def test_a_file_changes_the_recipe_and_flags_change_the_file(tmp_path):
    (tmp_path / "a.toml").write_text("width = 16\nhops = 3\n")
    settings = GraphSettings.recipe("paper", tmp_path / "a.toml", {"hops": "4"})
    assert (settings.width, settings.hops, settings.loss) == (16, 4, "binary")
