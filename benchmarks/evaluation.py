"""The speed and memory of `a2dcdr evaluate` on simulated logs, and its test's false alarms."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from scipy import stats

import a2dcdr
from a2dcdr.cli.output import print_table
from a2dcdr.evaluation.experiment import lift
from a2dcdr.evaluation.metrics import Ratio
from benchmarks.runs import EVER, arguments, timed, train

_FLAGS = {"item_features": "topic,price", "context_features": "device"}
_EXPERIMENTS = 10_000


def main() -> None:
    arguments(__doc__, data=False)
    with tempfile.TemporaryDirectory() as scratch:
        print_table(_costs(Path(scratch)))
    print_table([_false_alarms(users) for users in (100, 2000)])


def _costs(folder: Path) -> list[dict[str, object]]:
    """Whole commands, from their start. The models learn from a small log of the first day."""
    a2dcdr.simulate(folder / "train.csv", users=10_000, days=1)
    train(folder / "train.csv", folder / "model", _FLAGS)
    train(folder / "train.csv", folder / "own", _FLAGS | {"model.cross_domain": False})
    log, lone = folder / "log.csv", folder / "lone.parquet"
    events = a2dcdr.simulate(log, users=50_100, days=10)
    million = pyarrow.csv.read_csv(log).slice(0, 10**6)
    pq.write_table(million.set_column(0, "user_id", pa.repeat("u", len(million))), lone)
    outputs = ["--predictions", folder / "ctr.csv", "--report", folder / "report.html"]
    table = []
    for name, count, options in [
        ("metrics and slices", events, [log]),
        ("with predictions and the report", events, [log, *outputs]),
        ("against a baseline", events, [log, "--against-root", folder / "own"]),
        ("all of one user", len(million), [lone]),
    ]:
        line = [sys.executable, "-m", "a2dcdr", "evaluate", "--root", folder / "model", *options]
        cost = timed([*line, "--since", EVER])
        table.append(
            {"run": name, "events": count, **cost, "a second": round(count / cost["seconds"])}
        )
    return table


def _false_alarms(users: int) -> dict[str, object]:
    """A/A experiments in which users differ in how much they see and how readily they click."""
    random, ours, by_impression = np.random.default_rng(0), [], []
    for _ in range(_EXPERIMENTS):
        impressions = np.ceil(random.lognormal(2, 1, (2, users))).astype(int)
        clicks = random.binomial(impressions, random.beta(2, 8, (2, users)))
        ours.append(lift(*map(Ratio, clicks, impressions))["p_value"])
        counts = [clicks.sum(axis=1), (impressions - clicks).sum(axis=1)]
        by_impression.append(stats.chi2_contingency(counts).pvalue)
    return {
        "users an arm": users,
        "rejected by user": np.mean(np.less(ours, 0.05)),
        "rejected by impression": np.mean(np.less(by_impression, 0.05)),
    }


if __name__ == "__main__":
    main()
