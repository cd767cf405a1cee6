import pytest

from a2dcdr import UserError
from a2dcdr.data_tools.event_types import check_positive_labels, unused_labels
from a2dcdr.data_tools.logs import LogFormat, read_events
from a2dcdr.log_settings import LogSettings
from tests.fixtures import write_rows

TYPES = ["view", "Buy", "add_to_cart", "star4", "2.0"]


@pytest.fixture
def checked(tmp_path):
    event = {"user_id": "u", "item_id": "i", "domain": "a", "timestamp": 1}
    rows = [event | {"event": name} for name in TYPES]
    log = write_rows(tmp_path / "log.csv", [*rows, event | {"domain": "b", "event": "add-to-cart"}])

    def check(labels, before=None):
        log_format = LogFormat(
            LogSettings(positive_labels="add-to-cart", domains={"A": {"positive_labels": labels}})
        )
        list(read_events(log, log_format))
        check_positive_labels(log_format, before)
        return list(unused_labels(log_format, before))

    return check


@pytest.mark.parametrize(("slip", "meant"), [("add-to-cart", "add_to_cart"), ("byu", "buy")])
def test_a_misspelt_type_is_refused(checked, slip, meant):
    with pytest.raises(UserError, match=f"has .{slip}., but no event.*{meant}. would count as"):
        checked(["2", slip])


@pytest.mark.parametrize("absent", ["share", "star5"])
def test_a_type_that_is_only_absent_is_told_of(checked, absent):
    [doubt] = checked(["BUY", "2", absent])
    assert absent in doubt
    assert doubt.endswith("are 'add_to_cart', 'star4', 'view'.")


def test_a_later_day_may_lack_a_type(checked):
    assert checked(["buy", "views"], LogSettings(positive_labels="views")) == []
