"""The offline backbone's public face."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from a2dcdr.data_tools.ragged import Array
from a2dcdr.errors import UserError
from a2dcdr.object_store import on_disk
from a2dcdr.offline import saved_file
from a2dcdr.offline.fitting import Fitted, fit_graph
from a2dcdr.offline.interactions import Interactions, numbers
from a2dcdr.offline.ranking import score
from a2dcdr.offline.settings import GraphSettings


class GraphRecommender:
    """A²DCDR on LightGCN: fits on two tables of interactions without times, and recommends.

    Args:
        recipe: "tuned", or "paper" for section IV-B as written.
        seed: Fixes the model but for rounding, in whatever order the rows come.
        settings: Changes to the recipe, such as `width=128`.
    """

    def __init__(self, recipe: str = "tuned", seed: int = 0, **settings: Any) -> None:
        if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**31:
            raise UserError(f"Expected a whole number from 0 to 2**31 - 1 as seed, got {seed!r}.")
        self.settings, self.seed = GraphSettings.recipe(recipe, flags=settings), int(seed)
        self._state: tuple[Interactions, Fitted] | None = None

    def fit(self, tables: Mapping[str, Any]) -> "GraphRecommender":
        """Takes each domain's table: a DataFrame, an Arrow table or a dictionary of columns.

        Every row's `user_id` and `item_id` are an interaction. Other columns are ignored.
        """
        interactions = Interactions.of(tables)
        self._state = interactions, fit_graph(interactions.graph, self.settings, self.seed)
        return self

    def recommend(
        self, user_id: str | int, domain: str, count: int = 10
    ) -> list[tuple[str, float]]:
        """The best items that the user does not have yet, with their scores, best first.

        A user who is in neither table gets the most popular items.
        """
        if count < 1:
            raise UserError(f"Expected a count of at least 1, got {count}.")
        interactions, number, user = self._find(user_id, domain)
        matrix = interactions.graph[number]
        items = np.setdiff1d(np.arange(matrix.shape[1]), matrix[user].indices if user >= 0 else [])
        scores = self._score(number, user, items)
        best = np.argsort(-scores, kind="stable")[:count]
        ids = interactions.items[number].take(items[best]).to_pylist()
        return list(zip(ids, scores[best].tolist(), strict=True))

    def score(self, user_id: str | int, domain: str, item_ids: Sequence[str | int]) -> Array:
        """Scores that order one user's candidates. An unknown item gets minus infinity."""
        if isinstance(item_ids, str):
            raise UserError(f'Expected a list of item ids, got the string "{item_ids}".')
        interactions, number, user = self._find(user_id, domain)
        items = numbers([str(item) for item in item_ids], interactions.items[number])
        distinct, places = np.unique(items, return_inverse=True)
        return np.where(items < 0, -np.inf, self._score(number, user, distinct)[places])

    def save(self, path: str | Path) -> None:
        """Writes the model into one file, with the interactions that it scores from."""
        saved_file.save(on_disk(path), self.seed, *self._fitted())

    @classmethod
    def load(cls, path: str | Path) -> "GraphRecommender":
        """Reads what `save` wrote. The file holds no code."""
        seed, interactions, fitted = saved_file.load(Path(path))
        model = cls(seed=seed, **dict(fitted.networks[0].settings))
        model._state = interactions, fitted
        return model

    def _fitted(self) -> tuple[Interactions, Fitted]:
        if self._state is None:
            raise UserError("The recommender has no model yet. Call fit first.")
        return self._state

    def _find(self, user_id: str | int, domain: str) -> tuple[Interactions, int, int]:
        interactions, _ = self._fitted()
        if str(domain) not in interactions.domains:
            known = " or ".join(interactions.domains)
            raise UserError(f'Expected the domain {known}, got "{domain}".')
        user = numbers([str(user_id)], interactions.users)[0]
        return interactions, interactions.domains.index(str(domain)), int(user)

    def _score(self, domain: int, user: int, items: Array) -> Array:
        interactions, fitted = self._fitted()
        if user < 0 or not len(items):
            return np.log(interactions.graph[domain].getnnz(0))[items]
        return score(fitted.scorers[domain], np.array([user]), items[None])[0]
