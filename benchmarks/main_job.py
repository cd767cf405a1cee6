"""What a user waits for on KuaiRand: `run`, `fit` and `evaluate`."""

import sys
import tempfile
from pathlib import Path

from a2dcdr.cli.output import print_table
from a2dcdr.embedding_store.root import Root
from benchmarks import impressions
from benchmarks.runs import EVER, arguments, timed, train

A2DCDR = [sys.executable, "-m", "a2dcdr"]


def main() -> None:
    log, table = arguments(__doc__).data / impressions.LOG, []
    with tempfile.TemporaryDirectory() as scratch:
        for command in ("run", "fit"):
            root = Path(scratch, command)
            cost = train(log, root, impressions.FLAGS, command)
            auc = Root(root).status()["versions"][0]["metrics"]["auc"]
            table.append({"command": command, **cost, "auc": auc})
        cost = timed([*A2DCDR, "evaluate", log, "--root", root, "--since", EVER])
        table.append({"command": "evaluate", **cost})
        print_table(table)


if __name__ == "__main__":
    main()
