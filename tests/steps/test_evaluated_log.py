from a2dcdr import Settings
from a2dcdr.steps.evaluated_log import with_log_settings


def test_naming_other_columns_keeps_the_weights():
    own = Settings(columns={"user_id": "visitor", "weight": "w"})
    columns = with_log_settings(own, Settings(columns={"item_id": "sku"})).columns
    assert (columns.user_id, columns.item_id, columns.weight) == (None, "sku", "w")
    assert with_log_settings(own, Settings(columns={"weight": None})).columns.weight is None
