"""Small interaction tables in which a user keeps to one taste in both domains."""

import numpy as np

from a2dcdr.offline.interactions import Interactions

TASTES, ITEMS_PER_TASTE = 6, 25
SMALL = {"width": 8, "check_steps": 3, "max_epochs": 3, "auxiliary_users": 16, "negatives": 16}


def taste(name):
    return int(name[1:]) % TASTES


def tables(users=120):
    random, result = np.random.default_rng(0), {}
    for domain in ("sport", "cloth"):
        rows = [
            (f"u{user}", f"i{item * TASTES + user % TASTES}")
            for user in range(users)
            for item in random.choice(ITEMS_PER_TASTE, 4 + user % 9, replace=False)
        ]
        result[domain] = dict(
            zip(["user_id", "item_id"], map(list, zip(*rows, strict=True)), strict=True)
        )
    return result


def graph():
    return Interactions.of(tables()).graph


def write_pair(folder):
    """Each user's first row is the test."""
    for (domain, table), other in zip(tables().items(), ["cloth", "sport"], strict=True):
        files, tested = {"train.txt": [], "test.txt": []}, set()
        for user, item in zip(*table.values(), strict=True):
            files["train.txt" if user in tested else "test.txt"].append(f"{user}\t{item}\t1\n")
            tested.add(user)
        (folder / f"{domain}_{other}").mkdir(parents=True)
        for name, lines in files.items():
            (folder / f"{domain}_{other}" / name).write_text("".join(lines))
    return folder
