import numpy as np
import pyarrow as pa
import tensorflow as tf

from a2dcdr.data_tools.schema import Domain, EventSchema, Feature
from a2dcdr.model.features import blank_events, event_keys, text_columns

SCHEMA = EventSchema(
    domains=[Domain(name=name, has_skips=True) for name in "ab"],
    item_features=[Feature(name="tag"), Feature(name="price", boundaries=[1, 10])],
)


def keys(**columns):
    return event_keys(SCHEMA, text_columns(SCHEMA, pa.table(columns))).numpy()


def test_an_items_key_is_the_farmhash_of_its_domain_and_id():
    expected = tf.fingerprint(["item\x1fa\x1f7"]).numpy().view("<i8").item()
    assert keys(domain=["a"], item_id=["7"])[0, 0] == expected


def test_an_id_belongs_to_its_domain_but_a_features_value_to_both():
    found = keys(domain=["a", "b", "a"], item_id=["7", "7", "007"], tag=["7", "7", "7"])
    assert len(set(found[:, 0])) == 3
    assert len(set(found[:, 1])) == 1


def test_numbers_share_their_buckets_key_and_a_blank_takes_the_fallback():
    prices = ["-3", "1", "1.5", "1e1", "11", ""]
    found = keys(domain=["a"] * 6, price=prices)[:, 2]
    assert np.unique(found, return_index=True)[1].size == 4
    assert (found[0], found[2]) == (found[1], found[3])
    assert found[5] == event_keys(SCHEMA, blank_events(SCHEMA))[0, 2]
