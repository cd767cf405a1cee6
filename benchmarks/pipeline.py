"""`run` on 5 million simulated events, and then on the next day's, with time by component.

The users and a day's events are a hundredth of the paper's deployment.
"""

import sys
import tempfile
from pathlib import Path

from tfx.orchestration.metadata import Metadata, sqlite_metadata_connection_config

import a2dcdr
from a2dcdr.cli.output import print_table
from a2dcdr.embedding_store.root import Root
from benchmarks.runs import arguments, split_off_last_day, timed

_USERS, _DAYS, _EVENTS_PER_DAY = 44_000, 26, 200_000
_FEATURES = ["--item-features", "topic,price", "--context-features", "device"]


def main() -> None:
    arguments(__doc__, data=False)
    columns = {}
    with tempfile.TemporaryDirectory() as scratch:
        root, first = Path(scratch, "root"), Path(scratch, "first.csv")
        a2dcdr.simulate(first, _USERS, _DAYS, events_per_day=_EVENTS_PER_DAY / _USERS)
        for log in (first, split_off_last_day(first)):
            cost = timed([sys.executable, "-m", "a2dcdr", "run", log, "--root", root, *_FEATURES])
            entry = Root(root).manifest().versions[-1]
            figures = {"events": entry.new_events, "auc": entry.metrics["auc"]}
            figures["histories, MB"] = (root / "logged.sqlite").stat().st_size >> 20
            sizes = (path.stat().st_size for path in root.glob("pipeline/**/*"))
            figures["artifacts, MB"] = sum(sizes) >> 20
            columns[log.stem] = _seconds(root) | cost | figures
    print_table(
        [{"": row} | {run: columns[run][row] for run in columns} for row in columns["next"]]
    )


def _seconds(root: Path) -> dict[str, float]:
    """Of each component's latest execution."""
    config = sqlite_metadata_connection_config(str(root / "pipeline" / "metadata.sqlite"))
    with Metadata(config) as metadata:
        executions = sorted(metadata.store.get_executions(), key=lambda run: run.id)
    return {
        run.type.rpartition(".")[2]: (run.last_update_time_since_epoch - started) / 1000
        for run in executions
        for started in [run.create_time_since_epoch]
    }


if __name__ == "__main__":
    main()
