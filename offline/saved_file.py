"""A fitted recommender as one file of plain arrays. docs/formats.md lays it out."""

import zipfile
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from a2dcdr.embedding_store.durable import rename_durably
from a2dcdr.errors import UserError
from a2dcdr.offline.blend import Blend
from a2dcdr.offline.fitting import Fitted
from a2dcdr.offline.interactions import Interactions, Matrix, edge_list
from a2dcdr.offline.network import GraphNetwork
from a2dcdr.offline.settings import GraphSettings


class _Header(BaseModel):
    format: Literal[1] = 1
    settings: GraphSettings
    seed: int
    domains: list[str]
    users: list[str]
    items: list[list[str]]


def save(path: Path, seed: int, interactions: Interactions, fitted: Fitted) -> None:
    header = _Header(
        settings=fitted.networks[0].settings,
        seed=seed,
        domains=interactions.domains,
        users=interactions.users.to_pylist(),
        items=[ids.to_pylist() for ids in interactions.items],
    )
    groups = {
        "header": [np.frombuffer(header.model_dump_json().encode(), np.uint8)],
        "edges": list(map(edge_list, interactions.graph)),
        "weights": [v.numpy() for each in dict.fromkeys(fitted.networks) for v in each.variables],
        "blend": fitted.blend.values if fitted.blend else [],
    }
    arrays = {f"{name}_{i}": each for name in groups for i, each in enumerate(groups[name])}
    path.parent.mkdir(parents=True, exist_ok=True)
    with (draft := Path(f"{path}.draft")).open("wb") as file:
        np.savez(file, **arrays)
    rename_durably(draft, path)


def load(path: Path) -> tuple[int, Interactions, Fitted]:
    """Gives back what `save` took."""
    try:
        with path.open("rb") as file, np.load(file) as stored:
            [text], edges, weights, blend = (
                [stored[name] for name in stored if name.startswith(group)]
                for group in ("header", "edges", "weights", "blend")
            )
        header = _Header.model_validate_json(text.tobytes())
    except (zipfile.BadZipFile, EOFError, TypeError, ValueError):
        raise UserError(
            f"{path} is not a saved recommender, is damaged, or was written by a newer a2dcdr."
        ) from None
    graph = [
        Matrix((np.ones(len(pairs), np.float32), tuple(pairs.T)), (len(header.users), len(ids)))
        for pairs, ids in zip(edges, header.items, strict=True)
    ]
    count = len(graph) if header.settings.per_target else 1
    networks = [GraphNetwork(graph, header.settings) for _ in range(count)]
    for variable, value in zip((v for n in networks for v in n.variables), weights, strict=True):
        variable.assign(value)
    users, *items = (pa.array(ids, pa.string()) for ids in (header.users, *header.items))
    fitted = Fitted(graph, networks * (len(graph) // count), Blend(blend) if blend else None)
    return header.seed, Interactions(header.domains, users, items, graph), fitted
