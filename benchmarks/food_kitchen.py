"""HR@10 and NDCG@10 on Amazon Food-Kitchen, leaving each user's last event out.

The model sees gaps between events and never their dates. So moving each user in time, until all
their validation events coincide, turns leave-one-out into the split by time that `fit` makes.
"""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from a2dcdr import Ranker
from a2dcdr.cli.output import print_table
from a2dcdr.data_tools.logs import LogFormat, read_events
from a2dcdr.evaluation.metrics import hit_rate, ndcg, ranks
from a2dcdr.times import to_iso
from benchmarks.runs import arguments, train

_VALIDATION_TIME = 1_420_070_400_000
_NEGATIVES = 999

Timeline = list[dict[str, Any]]


def main() -> None:
    options, table = arguments(__doc__), []
    # ABXI's protocol orders a day's events as the file does. A millisecond between them says so.
    for protocol, tie_gap in [("file_order", 1), ("earlier_days", 0)]:
        users = _timelines(options.data / "amazon_food_kitchen.csv.gz", tie_gap)
        log = options.work / f"{protocol}.parquet"
        pq.write_table(pa.Table.from_pylist([event for user in users for event in user[:-1]]), log)
        figures = defaultdict(lambda: defaultdict(list))
        for seed in options.seeds:
            root = options.work / f"{protocol}-{seed}"
            train(log, root, {"eval_since": to_iso(_VALIDATION_TIME), "seed": seed})
            for (model, domain), places in sorted(_test_ranks(users, root, seed).items()):
                figures[model][f"{domain} hr@10"].append(100 * hit_rate(np.array(places)))
                figures[model][f"{domain} ndcg@10"].append(100 * ndcg(np.array(places)))
        table += [
            {"protocol": protocol, "model": model}
            | {name: f"{np.mean(runs):.2f} ± {np.std(runs):.2f}" for name, runs in found.items()}
            for model, found in figures.items()
        ]
    print_table(table)


def _timelines(path: Path, tie_gap: int) -> list[Timeline]:
    users = defaultdict(list)
    for table in read_events(path, LogFormat()):
        for event in table.drop(["label", "user_hash"]).to_pylist():
            event["timestamp"] += tie_gap * len(users[event["user_id"]])
            users[event["user_id"]].append(event)
    for events in users.values():
        shift = _VALIDATION_TIME - events[-2]["timestamp"]
        for event in events:
            event["timestamp"] += shift
    return list(users.values())


def _test_ranks(users: list[Timeline], root: Path, seed: int) -> dict[tuple[str, str], list[int]]:
    """Ranks each last event among items that its user never has, as the service would."""
    ranker, random = Ranker(root), np.random.default_rng(seed)
    counts = Counter(event["item_id"] for user in users for event in user[:-2])
    items = sorted({(event["domain"], event["item_id"]) for user in users for event in user})
    catalogue = {name: np.array([i for d, i in items if d == name], object) for name in dict(items)}
    found = defaultdict(list)
    for user in users:
        last, seen = user[-1], {event["item_id"] for event in user}
        drawn = random.choice(catalogue[last["domain"]], _NEGATIVES + len(seen), replace=False)
        candidates = [last["item_id"], *[item for item in drawn if item not in seen][:_NEGATIVES]]
        ctr = ranker.score(last["user_id"], last["domain"], candidates, timestamp=last["timestamp"])
        popularity = np.array([[counts[item] for item in candidates]])
        for model, scores in [("a2dcdr", np.array([ctr])), ("popularity", popularity)]:
            found[model, last["domain"]].append(ranks(scores[:, 0], scores[:, 1:], random)[0])
    return found


if __name__ == "__main__":
    main()
