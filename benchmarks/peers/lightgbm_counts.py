"""LightGBM on count features, each computed from strictly earlier events."""

import time
from collections.abc import Iterator

import lightgbm as lgb
import numpy as np
import pandas as pd
from protocol import (
    DAY_MS,
    Floats,
    Log,
    Timelines,
    argument_parser,
    read_log,
    timelines,
    write_scores,
)

# Chosen on KuaiRand's 2022-05-04: 15 to 63 leaves, 50 or 200 events a leaf, 15% or 30% of the
# features, L2 of 50 or 300, and extra trees. All came within 0.001 of one another in AUC.
PARAMETERS = {
    "objective": "binary",
    "learning_rate": 0.03,
    "num_leaves": 31,
    "min_data_in_leaf": 200,
    "feature_fraction": 0.3,
    "bagging_fraction": 0.8,
    "bagging_freq": 1,
    "lambda_l2": 50,
    "max_bin": 63,
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}
MAX_ROUNDS = 3000
PATIENCE = 100

# Rates are shrunk towards their prior by this many imaginary events.
CROWD_SMOOTHING = 20
USER_SMOOTHING = 3
HALF_LIVES_MS = {"10m": 600_000, "3h": 10_800_000, "2d": 2 * DAY_MS}

Features = Iterator[tuple[str, Floats]]


def total(groups: Timelines, values: Floats, last: int | None = None) -> Floats:
    """Sums the values of each event's predecessors, or of only the last few."""
    running = np.concatenate([[0.0], np.cumsum(values[groups.order])])
    start = groups.start if last is None else np.maximum(groups.start, groups.stop - last)
    return running[groups.stop] - running[start]


def previous(groups: Timelines, values: Floats, steps: int = 1) -> Floats:
    """Returns the value that many events ago, or NaN."""
    position = groups.stop - steps
    return np.where(position >= groups.start, values[groups.order[position.clip(0)]], np.nan)


def decayed_total(groups: Timelines, values: Floats, half_lives: Floats) -> Floats:
    """Like `total`, with values halving as `half_lives`, each event's time, advances by one."""
    continues = np.diff(groups.start[groups.order], prepend=-1) == 0
    elapsed = np.diff(half_lives[groups.order], prepend=0).clip(0)
    running, state = np.empty_like(values), 0.0
    for event, carry in zip(groups.order, continues * 0.5**elapsed, strict=True):
        running[event] = state = state * carry + values[event]
    decay = 0.5 ** (half_lives - previous(groups, half_lives))
    return np.nan_to_num(previous(groups, running) * decay)


def lift(groups: Timelines, residual: Floats, smoothing: float) -> Floats:
    """Returns the predecessors' mean residual, shrunk towards zero."""
    return total(groups, residual) / (groups.stop - groups.start + smoothing)


def expected_rate(log: Log) -> Floats:
    """Estimates each event's click rate without its user: context, then features, then item."""
    rate = np.full_like(log.label, 0.5)
    for names in [log.context_features, *([name] for name in [*log.item_features, "item_id"])]:
        rate = rate + lift(timelines(log, *names), log.label - rate, CROWD_SMOOTHING)
    return rate


def crowd_features(log: Log, prior: Floats) -> Features:
    """Yields all users' click rates by item, feature and context."""
    context = log.context_features
    context_rate = prior + lift(timelines(log, *context), log.label - prior, CROWD_SMOOTHING)
    residual = log.label - context_rate
    user_lift = lift(timelines(log, "user_id"), residual, USER_SMOOTHING)
    earlier = np.searchsorted(log.timestamp, log.timestamp)
    yield "context_rate", context_rate
    keys = [[name] for name in ["item_id", *log.item_features]]
    keys += [[*key, name] for key in keys for name in context]
    for key in keys:
        groups, name = timelines(log, *key), "_".join(key)
        yield f"{name}_rate", prior + lift(groups, log.label - prior, CROWD_SMOOTHING)
        yield f"{name}_lift", lift(groups, residual - user_lift, CROWD_SMOOTHING)
        # A share, because the count itself grows with time and trees cannot extrapolate.
        yield f"{name}_share", (groups.stop - groups.start) / (earlier + 1)


def user_features(log: Log, prior: Floats, residual: Floats) -> Features:
    """Yields the user's record overall, and on events that share a column with this one."""
    now = log.timestamp.astype(np.float64)
    for key in [[], *([name] for name in log.codes if name != "user_id")]:
        groups, name = timelines(log, "user_id", *key), "_".join(["user", *key])
        yield f"{name}_clicks", total(groups, log.label)
        yield f"{name}_skips", total(groups, 1 - log.label)
        yield f"{name}_rate", prior + lift(groups, log.label - prior, USER_SMOOTHING)
        yield f"{name}_lift", lift(groups, residual, USER_SMOOTHING)
        yield f"{name}_gap", now - previous(groups, now)
        yield f"{name}_last_residual", previous(groups, residual)


def recency_features(log: Log, residual: Floats) -> Features:
    """Yields the user's recent activity and feedback."""
    groups, now = timelines(log, "user_id"), log.timestamp.astype(np.float64)
    for name, half_life in HALF_LIVES_MS.items():
        weight = decayed_total(groups, np.ones_like(now), now / half_life)
        clicks = decayed_total(groups, log.label, now / half_life)
        yield f"user_events_{name}", weight
        yield f"user_rate_{name}", (clicks + 0.5) / (weight + 1)
        yield f"user_lift_{name}", decayed_total(groups, residual, now / half_life) / (weight + 1)
    for last in (3, 10):
        yield f"user_residual_last_{last}", total(groups, residual, last)
    yield "user_gap_2", now - previous(groups, now, 2)
    for name, values in log.numbers.items():
        known, size = ~np.isnan(values), np.nan_to_num(np.arcsinh(values))
        for outcome, weight in [
            ("clicked", log.label * known),
            ("skipped", (1 - log.label) * known),
        ]:
            count = total(groups, weight)
            mean = total(groups, weight * size) / np.where(count > 0, count, np.nan)
            yield f"{name}_above_{outcome}", np.arcsinh(values) - mean


def count_features(log: Log) -> pd.DataFrame:
    """Returns a row of features for every event."""
    prior = 0.5 + lift(timelines(log), log.label - 0.5, CROWD_SMOOTHING)
    expected = expected_rate(log)
    residual = log.label - expected
    columns = {
        "expected_rate": expected,
        "hour": log.timestamp % DAY_MS / 3_600_000,
        **log.numbers,
        **dict(crowd_features(log, prior)),
        **dict(user_features(log, prior, residual)),
        **dict(recency_features(log, residual)),
    }
    columns["expected_user_rate"] = expected + columns["user_lift"]
    frame = pd.DataFrame(columns, dtype=np.float32)
    for name in ["domain", *log.item_features, *log.context_features]:
        if name not in log.numbers:
            frame[name] = pd.Categorical(log.codes[name])
    return frame


def train(log: Log, features: pd.DataFrame, seed: int) -> lgb.Booster:
    """Finds the number of rounds on the last training day, then refits including that day."""
    parameters = {**PARAMETERS, "seed": seed}
    end = log.train_size
    last_day = int(np.searchsorted(log.timestamp, log.timestamp[end - 1] // DAY_MS * DAY_MS))
    if last_day == 0:
        raise SystemExit("Expected at least two days of training events, got one.")
    trial = lgb.train(
        parameters,
        lgb.Dataset(features[:last_day], log.label[:last_day]),
        MAX_ROUNDS,
        valid_sets=[lgb.Dataset(features[last_day:end], log.label[last_day:end])],
        callbacks=[lgb.early_stopping(PATIENCE, verbose=False)],
    )
    return lgb.train(parameters, lgb.Dataset(features[:end], log.label[:end]), trial.best_iteration)


def main() -> None:
    """Trains on the events before the date and scores the rest."""
    arguments = argument_parser(__doc__).parse_args()
    log = read_log(arguments)
    features = count_features(log)
    started = time.perf_counter()
    model = train(log, features, arguments.seed)
    seconds = time.perf_counter() - started
    write_scores(
        arguments.out,
        log,
        np.asarray(model.predict(features[log.train_size :])),
        train_seconds=seconds,
        impressions_per_second=log.train_size / seconds,
    )


if __name__ == "__main__":
    main()
