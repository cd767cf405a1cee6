import pytest

from a2dcdr.data_tools.schema import EventSchema
from a2dcdr.model.description import ModelDescription
from a2dcdr.settings import Settings
from a2dcdr.steps.continuity import in_force

KEPT = {"item_features": "topic", "retention.row_days": 999, "domains.a.time_zone": "Asia/Tokyo"}
KEPT["gate.min_auc"] = 0.6
WITHOUT_FLAGS = KEPT | {"label_threshold": 4, "training.strategy": "mirrored"}
OF_THE_MODEL = WITHOUT_FLAGS | {"gate.tolerance": 1, "seed": 5}


def after_a_model(given):
    old = ModelDescription(
        events=EventSchema(domains=[]),
        settings=Settings.load(None, OF_THE_MODEL),
        longest_gap=1,
        time_of_day=True,
    )
    # As a scheduler's file and the pipeline pass them on.
    return in_force(Settings.model_validate_json(given.model_dump_json(exclude_unset=True)), old)


def test_flags_change_the_models_settings_and_keep_the_rest(caplog):
    flags = {"retention.versions": 3, "domains.a.encoding": "gbk", "positive_labels": "buy"}
    caplog.set_level("INFO", "a2dcdr")
    assert after_a_model(Settings.load(None, flags)) == Settings.load(None, KEPT | flags)
    assert "retention.versions from 2 to 3" in caplog.text
    assert "row_days" not in caplog.text


def test_without_settings_all_but_the_seed_and_a_lax_gate_stay():
    assert after_a_model(Settings()) == Settings.load(None, WITHOUT_FLAGS)


def test_flags_can_clear_one_setting_or_all():
    assert after_a_model(Settings.load(None, {"gate.min_auc": ""})).gate.min_auc is None
    assert after_a_model(Settings(inherit=False)) == Settings()


@pytest.mark.parametrize("inherit", ["", "inherit = true"])
def test_a_config_file_states_all_the_settings_unless_it_inherits(tmp_path, inherit):
    (tmp_path / "model.toml").write_text(f"{inherit}\nitem_features = ['topic']")
    settings = after_a_model(Settings.load(tmp_path / "model.toml"))
    assert settings.retention.row_days == (999 if inherit else 180)
