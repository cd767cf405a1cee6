"""On KuaiRand: training a day at a time, float16 rows, and day-old histories. And a day's cost."""

import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import a2dcdr
from a2dcdr.cli.output import print_table
from a2dcdr.data_tools.logs import LogFormat, read_events
from a2dcdr.data_tools.ragged import Array
from a2dcdr.times import DAY
from benchmarks import impressions
from benchmarks.impressions import FLAGS, difference, mean_auc, our_scores
from benchmarks.runs import arguments


def main() -> None:
    options = arguments(__doc__, flags=["--cost"])
    if options.cost:
        print_table(_costs())
        return
    log, work = options.data / impressions.LOG, options.work
    events = impressions.read_log(log)
    test, days, scores = impressions.held_out(events), _days(events, work), defaultdict(list)
    for seed in options.seeds:
        whole, daily, exact = (work / f"{name}-{seed}" for name in ("full", "daily", "float32"))
        scores["all at once"].append(our_scores(log, whole, {"seed": seed}))
        settings = a2dcdr.Settings.load(None, FLAGS | {"seed": seed})
        for day in days[:-1]:
            a2dcdr.fit(day, daily, settings.model_copy(update={"eval_since": None}))
        a2dcdr.fit(days[-1], daily, settings)
        scores["a day at a time"].append(impressions.scores_of(log, daily))
        with patch("a2dcdr.steps.training._MAX_ROUNDING_EFFECT", -1):
            a2dcdr.fit(log, exact, settings)
        scores["float32 rows"].append(impressions.scores_of(log, exact))
        scores["histories as of midnight"].append(_stale_scores(events, test, whole))
    print_table(
        [
            {"model": name, "auc": f"{mean_auc(test, runs)[0]:.5f}"}
            | {"by seed": " ".join(f"{mean_auc(test, [ctr])[0]:.5f}" for ctr in runs)}
            | {"over all at once": difference(test, runs, scores["all at once"])}
            for name, runs in scores.items()
        ]
    )


def _days(events: pa.Table, folder: Path) -> list[Path]:
    day, paths = events["timestamp"].to_numpy() // DAY, []
    for number in np.unique(day):
        paths.append(folder / f"day-{number}.parquet")
        pq.write_table(events.filter(day == number).drop(["user_hash"]), paths[-1])
    return paths


def _stale_scores(events: pa.Table, test: pa.Table, root: Path) -> Array:
    midnight, earlier = test["timestamp"][0].as_py() // DAY * DAY, defaultdict(list)
    for event in (
        events.filter(events["timestamp"].to_numpy() < midnight).drop(["user_hash"]).to_pylist()
    ):
        earlier[event["user_id"]].append(event)
    with a2dcdr.Ranker(root) as ranker:
        scores = [
            ranker.score(
                event["user_id"],
                event["domain"],
                [event["item_id"]],
                timestamp=event["timestamp"],
                context={"tab": event["tab"]},
                item_features={name: [event[name]] for name in ("tag", "duration_ms")},
                history=earlier[event["user_id"]],
            )
            for event in test.to_pylist()
        ]
    return np.ravel(scores)


def _costs() -> list[dict[str, Any]]:
    """Each run is given every day so far, as a folder of logs would give them."""
    table, features = [], ["topic", "price", "device"]
    settings = a2dcdr.Settings(item_features=features[:2], context_features=features[2:])
    for users, count in [(5_000, 20), (50_000, 3)]:
        with tempfile.TemporaryDirectory() as name:
            log, root = Path(name, "log.csv"), Path(name, "root")
            a2dcdr.simulate(log, users, count, events_per_day=10)
            days = _days(
                pa.concat_tables(read_events(log, LogFormat(features=features))), Path(name)
            )
            for number in range(1, count + 1):
                start = time.perf_counter()
                a2dcdr.fit(days[:number], root, settings)
                events = pq.read_metadata(days[number - 1]).num_rows
                table.append(
                    {"day": number, "events": events, "seconds": time.perf_counter() - start}
                )
    return table


if __name__ == "__main__":
    main()
