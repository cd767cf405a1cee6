"""What a root's first model fixes, so that its rows, weights and histories fit every later run."""

import pyarrow as pa
import pyarrow.compute as pc

from a2dcdr.data_tools.schema import EventSchema, unknown_domain
from a2dcdr.data_tools.survey import Survey
from a2dcdr.embedding_store.root import Root
from a2dcdr.errors import UserError
from a2dcdr.model.description import ModelDescription
from a2dcdr.settings import Settings

_ENOUGH_FOR_BOTH_LABELS = 2000
_OF_ONE_RUN = {"eval_since", "seed"}
_FIXED_FOR_THE_ROOT = ("width", "history_limit")


def inherited(old: Settings, given: Settings) -> Settings:
    """A run without settings keeps the model's. The defaults could expire what those kept."""
    if given.model_fields_set - _OF_ONE_RUN:
        return given
    return old.model_copy(update={name: getattr(given, name) for name in _OF_ONE_RUN})


def check_settings(old: ModelDescription, settings: Settings, root: Root, afresh: bool) -> None:
    schema = old.events
    fixed: dict[str, tuple[object, object]] = {
        name: (sorted(f.name for f in getattr(schema, name)), sorted(getattr(settings, name)))
        for name in ("item_features", "context_features")
    }
    for feature in schema.features:
        contrary = settings.categorical_features if feature.numeric else settings.numeric_features
        changed = feature.numeric ^ (feature.name in contrary)
        fixed[f"{feature.name} numeric"] = (feature.numeric, changed)
        fixed[f"{feature.name} a list"] = (
            bool(feature.slots),
            feature.name in settings.list_features,
        )
    weights: dict[str, tuple[object, object]] = {}
    for name, before in old.settings.model:
        place = fixed if name in _FIXED_FOR_THE_ROOT else weights
        place[f"model.{name}"] = (before, getattr(settings.model, name))
    for values, fix in [(fixed, "another --root"), ({} if afresh else weights, "--afresh")]:
        for name, (before, now) in values.items():
            if before != now:
                raise UserError(
                    f"The model in {root} has {name} {before}, but this run has {now}. "
                    f"Give each run the same settings, or start afresh with {fix}."
                )


def check_events(schema: EventSchema, found: Survey, new: pa.Table, root: Root) -> None:
    """A day may lack a domain, and a few events may all have one label.

    `new` is a sample of the events, without those that the last run held out.
    """
    for name in found.first_events:
        if name not in schema.domain_names:
            raise unknown_domain(name, schema.domain_names)
    for domain in schema.domains:
        skips, blank = (found.labels[domain.name, label] for label in (0, None))
        labels = new["label"].filter(pc.equal(new["domain"], domain.name))
        problem: object
        if not domain.has_skips:
            problem = skips and f"{skips:,} skips"
        elif blank:
            problem = f"{blank:,} events without a label"
        else:
            alike = len(labels) >= _ENOUGH_FOR_BOTH_LABELS and len(labels.unique()) == 1
            problem = alike and ("only clicks" if labels[0].as_py() else "no clicks")
        if problem:
            kind = "clicks and skips" if domain.has_skips else "positives alone"
            raise UserError(
                f'The model in {root} learned "{domain.name}" from {kind}, but this run has '
                f"{problem} there. Check the labels, or start afresh with another --root."
            )
