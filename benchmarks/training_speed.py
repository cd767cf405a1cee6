"""Impressions trained on each second: ours, with the full objective, beside DeepCTR's BST."""

import itertools
import tempfile
import time
from pathlib import Path

import a2dcdr
from a2dcdr.cli.output import print_table
from a2dcdr.embedding_store.root import Root
from a2dcdr.model.strategy import Strategy
from a2dcdr.settings import Options
from a2dcdr.steps.in_process import keyed, shards
from a2dcdr.steps.planning import make_plan
from a2dcdr.steps.training import Training
from benchmarks import impressions
from benchmarks.runs import arguments, peer

_SECONDS = 20
_WARM_UP_STEPS = 20
_PEER_BATCH_SIZES = (256, 1024)


def main() -> None:
    options, table = arguments(__doc__, peers=True), []
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        a2dcdr.simulate(scratch / "long.csv", users=300, days=10, events_per_day=100)
        simulated = {"item_features": "topic,price", "context_features": "device"}
        for title, log, flags, numeric in [
            ("KuaiRand", options.data / impressions.LOG, impressions.FLAGS, "duration_ms"),
            ("simulated", scratch / "long.csv", simulated | {"eval_since": "2025-01-10"}, "price"),
        ]:
            ours = _our_speed(log, a2dcdr.Settings.load(None, flags), scratch)
            line = [f"--{flag.replace('_', '-')}={value}" for flag, value in flags.items()]
            line += [log, "--throughput-only", f"--numeric-features={numeric}"]
            theirs = max(
                peer(
                    options.peers,
                    "deepctr_bst",
                    scratch / f"{title}-{size}.npz",
                    *line,
                    "--batch-size",
                    size,
                )["impressions_per_second"]
                for size in _PEER_BATCH_SIZES
            )
            table.append(
                {
                    "log": title,
                    "a2dcdr": round(ours),
                    "deepctr": round(float(theirs)),
                    "ratio": f"{ours / theirs:.1f}",
                }
            )
    print_table(table)


def _our_speed(log: Path, settings: a2dcdr.Settings, scratch: Path) -> float:
    """Includes reading, shuffling and laying out the batches, unlike the peer's figure."""
    plan = make_plan(log, Root(scratch), settings, Options(), scratch)
    timelines = next(shards(plan))["train"]
    training = Training(plan, [keyed(plan.description.events, timelines)], scratch, Strategy())
    steps = (step for epoch in itertools.count() for step in training.steps(epoch, plan.eval_since))
    for [step] in itertools.islice(steps, _WARM_UP_STEPS):
        training.trainer.step(step)
    start, events = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < _SECONDS:
        [step] = next(steps)
        training.trainer.step(step)
        events += len(step.batch.slot)
    return events / elapsed


if __name__ == "__main__":
    main()
