"""Simulated logs of two feeds that carry real information about each other.

Each user has a taste for topics and a readiness to click. Most of both is common to the two feeds
and the rest is particular to one, so a user's videos help to predict their products, but not fully.
"""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from a2dcdr.data_tools.ragged import Array
from a2dcdr.errors import UserError
from a2dcdr.object_store import on_disk
from a2dcdr.times import DAY

DOMAINS = ("video", "product")
_START = 1_735_689_600_000  # 2025-01-01
_TOPICS = 8
_DEVICES = {"phone": 0.25, "tablet": 0.0, "desktop": -0.35}
_SHARED_VARIANCE = 0.75


def simulate(
    out: str | Path,
    users: int = 2000,
    days: int = 7,
    seed: int = 0,
    *,
    events_per_day: float = 4.0,
    overlap: float = 0.8,
) -> int:
    """Writes a CSV log, gzipped if its name ends in `.gz`, and returns its number of events.

    Besides an event's five columns it has the item features `topic` and `price`, and the context
    feature `device`. `overlap` is the share of users who use both feeds.
    """
    out = on_disk(out)
    if users < 1 or days < 1 or seed < 0 or events_per_day <= 0 or not 0 <= overlap <= 1:
        raise UserError(
            "Expected positive users, days and events a day, a seed of 0 or more, "
            "and an overlap from 0 to 1."
        )
    random = np.random.default_rng(seed)
    items = max(50, users // 5)
    shared_taste = random.normal(size=(users, _TOPICS + 1))
    activity = events_per_day * days * random.gamma(3, 1 / 3, users)
    video_share = np.where(
        random.random(users) < overlap,
        random.uniform(0.2, 0.9, users),
        random.integers(0, 2, users),
    )
    feeds = [
        _feed(random, name, random.poisson(activity * share), shared_taste, items, days)
        for name, share in zip(DOMAINS, (video_share, 1 - video_share), strict=True)
    ]
    log = pa.concat_tables(feeds).sort_by("timestamp")
    header = ",".join(log.column_names).encode() + b"\n"
    if out.is_file() and pa.input_stream(str(out)).read(len(header)) not in (header, b""):
        raise UserError(f"{out} exists and is not a simulated log. Choose another name.")
    out.parent.mkdir(parents=True, exist_ok=True)
    with pa.output_stream(str(out)) as stream:
        # Arrow would quote every name and string, and none of ours needs it.
        stream.write(header)
        for batch in log.to_batches(100_000):
            cells = [column.cast(pa.string()) for column in batch.columns]
            lines = pc.binary_join_element_wise(*cells, ",")
            stream.write("\n".join(lines.to_pylist()).encode() + b"\n")
    return len(log)


def _feed(
    random: np.random.Generator,
    name: str,
    counts: Array,
    shared_taste: Array,
    items: int,
    days: int,
) -> pa.Table:
    taste = np.sqrt(_SHARED_VARIANCE) * shared_taste
    taste += np.sqrt(1 - _SHARED_VARIANCE) * random.normal(size=taste.shape)
    topic = random.integers(0, _TOPICS, items)
    appeal = random.normal(0, 0.5, items)
    price = random.lognormal(3, 0.7, items).round(2)
    exposure = 1 / (np.arange(items) + 10)

    user = np.repeat(np.arange(len(counts)), counts)
    item = random.choice(items, len(user), p=exposure / exposure.sum())
    device = random.integers(0, len(_DEVICES), len(user))
    logit = (
        1.2 * taste[user, topic[item]]
        + 0.8 * taste[user, _TOPICS]
        + appeal[item]
        - 0.4 * (np.log(price[item]) - 3)
        + np.array(list(_DEVICES.values()))[device]
        - 0.9
    )
    return pa.table(
        {
            "user_id": pa.array([f"u{number}" for number in range(len(counts))]).take(user),
            "item_id": pa.array([f"{name[0]}{number}" for number in range(items)]).take(item),
            "domain": pa.repeat(name, len(user)),
            "timestamp": _START + random.integers(0, days * DAY, len(user)),
            "label": (random.logistic(size=len(user)) < logit).astype(np.int8),
            "topic": pa.array([f"topic{number}" for number in range(_TOPICS)]).take(topic[item]),
            "price": price[item],
            "device": pa.array(list(_DEVICES)).take(device),
        }
    )
