"""Two tables of interactions, as sparse matrices over the same users."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from a2dcdr.data_tools.ragged import Array
from a2dcdr.errors import UserError

Matrix: TypeAlias = sparse.csr_matrix  # [users, items], 1 for each interaction
Graph: TypeAlias = Sequence[Matrix]  # one for each domain


class HeldOut(NamedTuple):
    """Interactions of one domain that are to be predicted."""

    users: Array
    items: Array


@dataclass(frozen=True)
class Interactions:
    """`users` and each domain's `items` are sorted ids, whose places number the matrices."""

    domains: list[str]
    users: pa.Array
    items: list[pa.Array]
    graph: Graph

    @classmethod
    def of(cls, tables: Mapping[str, Any]) -> "Interactions":
        if not isinstance(tables, Mapping) or len(tables) != 2:
            raise UserError('Expected two tables by domain, such as {"sport": a, "cloth": b}.')
        user_ids = [_ids(name, table, "user_id") for name, table in tables.items()]
        users = _distinct(pa.concat_arrays(user_ids))
        items, graph = [], []
        for (name, table), own_users in zip(tables.items(), user_ids, strict=True):
            item_ids = _ids(name, table, "item_id")
            if len(item_ids) != len(own_users):
                raise UserError(f"The columns of the table for {name} differ in length.")
            _refuse_skips(name, table)
            items.append(_distinct(item_ids))
            edges = numbers(own_users, users), numbers(item_ids, items[-1])
            shape = len(users), len(items[-1])
            graph.append(Matrix((np.ones(len(item_ids), np.float32), edges), shape).sign())
        return cls(list(map(str, tables)), users, items, graph)


def numbers(ids: Sequence[str] | pa.Array, known: pa.Array) -> Array:
    """Each id's place among the known ones, or -1."""
    ids = ids if isinstance(ids, pa.Array) else pa.array(ids, pa.string())
    return pc.index_in(ids, known).fill_null(-1).to_numpy()


def _distinct(ids: pa.Array) -> pa.Array:
    distinct = ids.unique()
    return distinct.take(pc.sort_indices(distinct))


def _refuse_skips(domain: str, table: Any) -> None:
    """A click log given whole would teach that users like what they skipped."""
    with suppress(KeyError, IndexError, ValueError):
        if 0 in np.asarray(table["label"]):
            raise UserError(f"The table for {domain} has rows with label 0. Leave skips out.")


def _ids(domain: str, table: Any, column: str) -> pa.Array:
    try:
        values = pa.table({column: table[column]})[column]
        ids = values.cast(pa.string()).combine_chunks()
    except (KeyError, IndexError, TypeError, ValueError, pa.ArrowException):
        raise UserError(
            f"Expected a table for {domain} with a column {column}, of strings or of integers."
        ) from None
    if not len(ids):
        raise UserError(f"The table for {domain} has no rows.")
    missing = pc.or_kleene(pc.is_null(values, nan_is_null=True), pc.equal(ids, ""))
    row = pc.index(missing, True).as_py()
    if row >= 0:
        raise UserError(f"The table for {domain} has no {column} in row {row + 1:,}.")
    return ids


def hold_out(
    graph: Graph, random: np.random.Generator, limit: int | None = None
) -> tuple[Graph, list[HeldOut]]:
    """Takes one interaction in each domain from users who have another, as the paper's tests do.

    As there, one whose item is left without any user is not asked for.
    """
    rests, held_out = [], []
    for matrix in graph:
        degrees = matrix.getnnz(1)
        users = np.sort(random.permutation(np.flatnonzero(degrees > 1))[:limit])
        edges = matrix.indptr[users] + random.integers(0, degrees[users])
        rest = matrix.copy()
        rest.data[edges] = 0
        rest.eliminate_zeros()
        known = rest.getnnz(0)[matrix.indices[edges]] > 0
        rests.append(rest)
        held_out.append(HeldOut(users[known], matrix.indices[edges[known]]))
    return rests, held_out


def edge_list(matrix: Matrix) -> Array:
    """[edges, 2], the user's and the item's number."""
    return np.stack(matrix.nonzero(), axis=1).astype(np.int64)


def log_popularity(edges: Array, item_count: int) -> Array:
    """Each user's one vote is shared among their items, since each user is asked about once."""
    users, items = edges.T
    votes = np.bincount(items, 1 / np.bincount(users)[users], item_count)
    return np.log(votes + 0.05).astype(np.float32)
