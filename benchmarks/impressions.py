"""KuaiRand's protocol, and the scores of its test day as arrays in one order."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

import a2dcdr
from a2dcdr.data_tools.logs import LogFormat, read_events
from a2dcdr.data_tools.ragged import Array, codes
from a2dcdr.evaluation.metrics import auc_with_influence, standard_error
from a2dcdr.times import to_milliseconds, to_moment
from benchmarks.runs import train

LOG = "kuairand_short_long.csv.gz"
TEST_DAY = "2022-05-05"
FEATURES = ["tag", "duration_ms", "tab"]
FLAGS = {"item_features": "tag,duration_ms", "context_features": "tab", "eval_since": TEST_DAY}
NO_LOSSES = {f"losses.{name}": 0 for name in ("alignment", "disentanglement", "reconstruction")}
OWN_DOMAIN_BST = NO_LOSSES | {"model.cross_domain": False, "model.fusion": "sum"}


def in_common_order(events: pa.Table) -> pa.Table:
    keys = ["timestamp", "domain", "item_id", "label", "user_id"]
    return events.sort_by([(key, "ascending") for key in keys])


def read_log(log: Path) -> pa.Table:
    return pa.concat_tables(read_events(log, LogFormat(features=FEATURES)))


def held_out(events: pa.Table) -> pa.Table:
    since = to_milliseconds(to_moment(TEST_DAY))
    return in_common_order(events.filter(events["timestamp"].to_numpy() >= since))


def our_scores(log: Path, root: Path, flags: Mapping[str, object]) -> Array:
    train(log, root, FLAGS | flags)
    return scores_of(log, root)


def scores_of(log: Path, root: Path) -> Array:
    if not (root / "ctr.csv").exists():
        a2dcdr.evaluate(log, root, TEST_DAY, root / "ctr.csv")
    text = pyarrow.csv.ConvertOptions(column_types={"user_id": pa.string(), "item_id": pa.string()})
    scored = pyarrow.csv.read_csv(root / "ctr.csv", convert_options=text)
    return in_common_order(scored)["ctr"].to_numpy()


def mean_auc(
    test: pa.Table, runs: Sequence[Array], chosen: Array | None = None
) -> tuple[float, Array]:
    """The mean over seeds of the AUC on the chosen events, and of their influence on it."""
    events = slice(None) if chosen is None else chosen
    label = test["label"].to_numpy()[events]
    aucs, influences = zip(*(auc_with_influence(label, ctr[events]) for ctr in runs), strict=True)
    return float(np.mean(aucs)), np.mean(influences, axis=0)


def difference(
    test: pa.Table, runs: Sequence[Array], reference: Sequence[Array], chosen: Array | None = None
) -> str:
    """In points of AUC, with a paired 95% interval that takes the user as the unit."""
    (ours, influence), (theirs, their_influence) = (
        mean_auc(test, r, chosen) for r in (runs, reference)
    )
    users = codes(test["user_id"])[slice(None) if chosen is None else chosen]
    error = standard_error(influence - their_influence, users)
    return f"{100 * (ours - theirs):+.2f} ± {196 * error:.2f}"
