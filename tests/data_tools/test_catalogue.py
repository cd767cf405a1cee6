import pyarrow as pa

from a2dcdr.data_tools.catalogue import make_catalogue
from a2dcdr.data_tools.schema import Domain, EventSchema, Feature

SCHEMA = EventSchema(
    domains=[Domain(name="clicks", has_skips=True), Domain(name="sales", has_skips=False)],
    item_features=[Feature(name="tag"), Feature(name="price")],
)


def catalogue(domain, *events):
    names = ["item_id", "timestamp", "tag", "price"]
    rows = [{"domain": domain, **dict(zip(names, event, strict=True))} for event in events]
    found = make_catalogue([pa.Table.from_pylist([row]) for row in rows], SCHEMA, eval_since=10)
    return {row["item_id"]: (row["tag"], row["price"]) for row in found.to_pylist()}


def test_each_feature_has_its_newest_value_that_is_not_blank():
    events = [("a", 20, "", "3"), ("a", 1, "old", "1"), ("a", 2, "new", "2"), ("b", 5, "", "")]
    assert catalogue("clicks", *events) == {"a": ("new", "3"), "b": ("", "")}


def test_held_out_values_reach_a_domain_without_skips_only_for_new_items():
    events = [("a", 1, "x", "1"), ("a", 20, "y", "2"), ("b", 30, "y", "4"), ("b", 20, "z", "3")]
    assert catalogue("sales", *events) == {"a": ("x", "1"), "b": ("z", "3")}
