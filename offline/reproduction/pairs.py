"""Reads a pair of domains in DisenCDR's layout: `a_b/` holds domain a, and `b_a/` domain b."""

import hashlib
import logging
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from a2dcdr.errors import UserError
from a2dcdr.offline.interactions import Graph, HeldOut, Interactions, hold_out, numbers
from a2dcdr.offline.reproduction.published import TABLE_II

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Pair:
    name: str
    domains: list[str]
    graph: Graph
    tests: list[HeldOut]

    def digest(self) -> str:
        arrays = [np.stack(part) for part in [*(m.nonzero() for m in self.graph), *self.tests]]
        return hashlib.sha256(b"|".join(a.astype("<i8").tobytes() for a in arrays)).hexdigest()

    def for_validation(self) -> "Pair":
        """The same task inside the training files, on which settings can be chosen."""
        graph, tests = hold_out(self.graph, np.random.default_rng(0))
        if not all(len(test.users) for test in tests):
            raise UserError(f"{self.name} has too few interactions to hold any out.")
        return replace(self, graph=graph, tests=tests)


def find_pairs(folder: Path, wanted: str | None = None) -> list[str]:
    """The folder's pairs, each once, named and ordered as in the paper where it has them."""
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder.")
    present = {path.parent.name for path in folder.glob("*_*/train.txt")}
    names: list[str] = []
    for name in [*TABLE_II, *sorted(present)]:
        if present & {name, _mirror(name)} and not {name, _mirror(name)} & set(names):
            names.append(name)
    if not names:
        raise UserError(
            f"{folder} holds no pair. Expected folders such as sport_cloth and cloth_sport, "
            "each with train.txt and test.txt."
        )
    chosen = [name for name in names if wanted in (None, name, _mirror(name))]
    if not chosen:
        raise UserError(f'{folder} has no pair "{wanted}". It has {", ".join(names)}.')
    return chosen


def _mirror(name: str) -> str:
    return "_".join(name.split("_", 1)[::-1])


def read_pair(folder: Path, name: str) -> Pair:
    homes = dict(zip(name.split("_", 1), [folder / name, folder / _mirror(name)], strict=True))
    known = Interactions.of({domain: _read(home / "train.txt") for domain, home in homes.items()})
    tests = []
    for home, catalogue, matrix in zip(homes.values(), known.items, known.graph, strict=True):
        path = home / "test.txt"
        rows = _read(path)
        users, items = numbers(rows["user_id"], known.users), numbers(rows["item_id"], catalogue)
        usable = (users >= 0) & (items >= 0) & (np.asarray(matrix[users, items])[0] == 0)
        reason = "a user or an item that train.txt lacks, or a row that it has"
        if not usable.any():
            raise UserError(f"{path} has nothing to test: each row has {reason}.")
        if not usable.all():
            logger.warning("%s: left out %d rows with %s.", path, np.sum(~usable), reason)
        tests.append(HeldOut(users[usable], items[usable]))
    return Pair(name, known.domains, known.graph, tests)


def _read(path: Path) -> dict[str, list[str]]:
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except FileNotFoundError:
        raise UserError(f"{path} does not exist. A pair needs both of its folders.") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text.") from None
    users, items = [], []
    for number, line in enumerate(lines, 1):
        match line.split():
            case [user, item, "1" | "1.0"]:
                users.append(user)
                items.append(item)
            case [_, *_]:
                raise UserError(
                    f"{path}, line {number:,}: expected a user, an item and 1, separated by tabs, "
                    f"got {line[:60]!r}."
                )
    if not users:
        raise UserError(f"{path} is empty.")
    return {"user_id": users, "item_id": items}
