"""The names and limits that the service, its client and the exported models agree on."""

MODEL_NAME = "a2dcdr"

RANK = "serving_default"
EXPLAIN = "explain"
RECOMMEND = "recommend"
RECORD = "record"

MAX_MESSAGE_BYTES = 16 << 20
MAX_USERS = 256
MAX_VALUES = 100_000  # in one tensor: candidates, or history events, over all the users
MAX_RECORDED = 1000  # events in one call
MAX_TOP_K = 1000
