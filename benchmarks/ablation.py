"""What each part of the method adds on KuaiRand (the paper's Table V), and negative transfer."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from a2dcdr.cli.output import print_table
from a2dcdr.data_tools.ragged import Array, codes
from benchmarks import impressions, representations
from benchmarks.impressions import NO_LOSSES, difference, mean_auc, our_scores
from benchmarks.runs import arguments

SUM = {"model.fusion": "sum"}
VARIANTS = {
    "own_domain_bst": impressions.OWN_DOMAIN_BST,
    "own_domain_full": {"model.cross_domain": False},
    "inter_only": SUM | {"losses.disentanglement": 0, "losses.reconstruction": 0},
    "without_tafc": SUM,
    "no_auxiliary_loss": NO_LOSSES,
    "full": {},
}


def main() -> None:
    options = arguments(__doc__)
    log, work, seeds = options.data / impressions.LOG, options.work, options.seeds
    events = impressions.read_log(log)
    test = impressions.held_out(events)

    def runs(name: str, log: Path, flags: dict) -> list[Array]:
        return [our_scores(log, work / f"{name}-{seed}", flags | {"seed": seed}) for seed in seeds]

    scores = {name: runs(name, log, flags) for name, flags in VARIANTS.items()}
    pq.write_table(_with_strangers(events), work / "shuffled.parquet")
    scores["full_shuffled"] = runs("full_shuffled", work / "shuffled.parquet", {})

    cold, table = _is_cold(events, test), []
    for name, found in scores.items():
        row = {
            "variant": name,
            "auc": mean_auc(test, found)[0],
            "seed range": f"{100 * np.ptp([mean_auc(test, [ctr])[0] for ctr in found]):.2f}",
            "over BST": difference(test, found, scores["own_domain_bst"]),
            "over full": difference(test, found, scores["full"]),
            f"over BST, {cold.sum()} cold": difference(test, found, scores["own_domain_bst"], cold),
        }
        if name in ("inter_only", "no_auxiliary_loss", "full"):
            measures = [representations.measure(work / f"{name}-{seed}", events) for seed in seeds]
            row["distance"], row["dependence"] = np.mean(measures, axis=0).tolist()
        table.append(row)
    print_table(table)


def _with_strangers(events: pa.Table) -> pa.Table:
    """Hands each user's long videos, whole, to another user."""
    user = codes(events["user_id"])
    stranger = np.random.default_rng(0).permutation(user.max() + 1)[user]
    shuffled = np.where(events["domain"].to_numpy() == "long", stranger, user)
    return events.set_column(0, "user_id", pa.array(shuffled))


def _is_cold(events: pa.Table, test: pa.Table) -> Array:
    """Marks test events whose user has earlier events, but only in the other domain."""
    starts = events.group_by(["user_id", "domain"]).aggregate([("timestamp", "min")]).to_pylist()
    first = {(row["user_id"], row["domain"]): row["timestamp_min"] for row in starts}
    other = {"short": "long", "long": "short"}
    return np.array(
        [
            first.get((row["user_id"], other[row["domain"]]), np.inf)
            < row["timestamp"]
            == first[row["user_id"], row["domain"]]
            for row in test.to_pylist()
        ]
    )


if __name__ == "__main__":
    main()
