"""The published versions that an evaluation scores with."""

from pathlib import Path

import pyarrow as pa

from a2dcdr.embedding_store.ledger import Ledger
from a2dcdr.errors import UserError
from a2dcdr.evaluation.scoring import VersionScorer
from a2dcdr.model.upgrade import upgraded
from a2dcdr.model.version import Version


class Contestant:
    """One version of a root, by default the serving one.

    As the rival of `first`, it ranks events among the same sampled items.
    """

    def __init__(
        self, root: str | Path, number: int | None, first: "Contestant | None" = None
    ) -> None:
        self.root = upgraded(root)
        self.number = self.root.serving() if number is None else number
        files = self.root.version(self.number)
        self.version, self.ledger = Version(files), Ledger.of(files)
        self.settings = self.version.description.settings
        self.features = [feature.name for feature in self.version.schema.features]
        self.name = f"version {self.number}"
        if first and first.root.location != self.root.location:
            self.name += f" of {Path(self.root.location).name}"
        self.own_domain_baseline = bool(
            first and first.settings.model.cross_domain and not self.settings.model.cross_domain
        )
        if first:
            self._check_comparable(first)
        self._scorer = VersionScorer(self.version, (first or self).version.items)

    def score(self, timelines: pa.RecordBatch) -> pa.Table:
        return self._scorer.score(timelines)

    def _check_comparable(self, first: "Contestant") -> None:
        if (self.root.location, self.number) == (first.root.location, first.number):
            raise UserError(f"That would compare {self.name} with itself. Name another.")
        ours, theirs = first.version.schema, self.version.schema
        numeric = {feature.name: feature.numeric for feature in ours.features}
        obstacles = {
            "their domains, or which of them have skips": ours.domains != theirs.domains,
            "which features are numeric": any(
                numeric.get(feature.name, feature.numeric) != feature.numeric
                for feature in theirs.features
            ),
            "their item features, which sampled items must share": (
                ours.without_skips and ours.item_features != theirs.item_features
            ),
        }
        for difference, found in obstacles.items():
            if found:
                raise UserError(
                    f"The model cannot be compared with {self.name}: they differ in {difference}. "
                    "Train both on the same logs and features."
                )
