"""Simulated predictions, for tests that need no model."""

import numpy as np
import pyarrow as pa

from a2dcdr.evaluation.scoring import SAMPLED_COLUMNS
from a2dcdr.evaluation.slices import Dimension

DOMAINS = ["product", "video"]


def predictions(users, label, ctr, **others):
    unranked = dict.fromkeys(SAMPLED_COLUMNS, np.full(len(label), np.nan))
    events = {"user_id": users, "domain": np.arange(len(label)) % 2, "label": label.astype(int)}
    return pa.table(events | {"ctr": ctr, **unranked} | others)


def two_models(random, users=300, noises=(0.5, 1.5)):
    """Predictions for the same events, whose errors go with the user, as real ones do."""
    user = np.repeat(np.arange(users), random.integers(2, 20, users))
    logit = random.normal(size=len(user)) + random.normal(size=users)[user]
    label = random.logistic(size=len(user)) < logit
    return [
        predictions(user, label, 1 / (1 + np.exp(-logit - noise * random.normal(size=users)[user])))
        for noise in noises
    ]


def dimensions(table, domains=DOMAINS):
    events = np.arange(len(table))
    return {
        "domain": Dimension(domains, events % len(domains)),
        "day": Dimension(["2025-01-01", "2025-01-02"], (events >= len(table) - 20).astype(int)),
    }


def explanation(random, terms=3, events=900):
    """The encompassing representations lie together, and each specific one apart."""
    centres = np.zeros((2, 2, 8))
    centres[0, 1, 0], centres[1, 1, 1] = 9, 6
    return {
        "domain": random.integers(0, 2, events),
        "contributions": random.choice([-1, 1], (events, terms)) * np.array([2, 3, 5])[-terms:],
        "representations": centres + random.normal(size=(events, 2, 2, 8)),
        "history_length": random.integers(0, 5, (events, 2)),
    }


def curves():
    return [
        {"phase": phase, "epoch": epoch, "loss/click": 0.5 + 0.1 / epoch - 0.01 * len(phase)}
        | {"loss/alignment": 0.02 / epoch**2, "loss/reconstruction": None}
        | {f"validation/auc/{name}": 0.7 + len(name) / 100 - 0.03 / epoch for name in validated}
        for phase, epochs, validated in [("search", 6, DOMAINS), ("refit", 4, [])]
        for epoch in range(1, epochs + 1)
    ]
