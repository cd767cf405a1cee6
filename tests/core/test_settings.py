import pytest

from a2dcdr import Settings, UserError
from a2dcdr.times import to_milliseconds


def test_flags_override_the_file_and_leave_its_other_settings(tmp_path):
    config = tmp_path / "a.toml"
    config.write_text('\ufeffitem_features = ["tag"]\n[model]\nwidth = 32\nheads = 2\n')
    settings = Settings.load(str(config), {"model.width": "128", "context_features": " a, b,"})
    assert (settings.model.width, settings.model.heads) == (128, 2)
    assert (settings.item_features, settings.context_features) == (("tag",), ("a", "b"))


@pytest.mark.parametrize(
    "value", ["2022-05-05", '"2022-05-05"', "2022-05-05T02:00:00+02:00", '"2022-05-05T00:00:00Z"']
)
def test_a_date_without_a_zone_is_utc(tmp_path, value):
    config = tmp_path / "a.toml"
    config.write_text(f"eval_since = {value}")
    assert to_milliseconds(Settings.load(config).eval_since) == 1_651_708_800_000


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"model.widht": 3}, "no setting model.widht"),
        ({"model.width": "wide"}, "model.width.*integer.*'wide'"),
        ({"training.learning_rate": "nan"}, "training.learning_rate"),
        ({"eval_since": "05/06/2022"}, "Expected a date"),
        ({"seed": 1, "seed.x": 1}, "no setting seed.x"),
    ],
)
def test_a_wrong_setting_is_named(flags, message):
    with pytest.raises(UserError, match=message):
        Settings.load(None, flags)


def test_a_wrong_argument_is_named_like_a_wrong_flag():
    with pytest.raises(UserError, match=r"^Setting model\.width: .* 4; got 1\.$"):
        Settings(model={"width": 1})


def test_a_file_that_is_not_toml_is_named(tmp_path):
    config = tmp_path / "a.yaml"
    config.write_text("model:\n  width: 3")
    with pytest.raises(UserError, match=r"a\.yaml is not a valid TOML file"):
        Settings.load(config)
