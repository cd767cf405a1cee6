import re
from pathlib import Path

from a2dcdr import Settings

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "settings.md").read_text(encoding="utf-8")
LOG_SETTINGS = (DOCS / "data.md").read_text(encoding="utf-8").split("## Settings")[1]


def test_the_settings_page_gives_every_setting_and_its_numeric_default():
    lines = (PAGE.split("## Reference")[1] + LOG_SETTINGS.split("\n## ")[0]).splitlines()
    rows = [line.split("|")[1:3] for line in lines if line.startswith("| `")]
    listed = {name: text.strip() for names, text in rows for name in re.findall("`(.+?)`", names)}
    defaults = {}
    for name, value in Settings().model_dump().items():
        nested = isinstance(value, dict) and value
        defaults |= {f"{name}.{k}": v for k, v in value.items()} if nested else {name: value}
    assert listed.keys() == defaults.keys()
    for name, value in defaults.items():
        assert type(value) not in (int, float) or float(listed[name]) == value


def test_the_settings_pages_example_loads(tmp_path):
    (tmp_path / "a.toml").write_text(re.search("```toml\n(.*?)```", PAGE, re.DOTALL)[1])
    assert Settings.load(tmp_path / "a.toml").columns.user_id == "visitor"
