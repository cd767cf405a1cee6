"""What a root's first model fixes, so that its rows, weights and histories fit every later run."""

import json
import logging
from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from a2dcdr.data_tools.schema import EventSchema, unknown_domain
from a2dcdr.data_tools.survey import Survey
from a2dcdr.embedding_store.root import Root
from a2dcdr.errors import UserError
from a2dcdr.model.description import ModelDescription
from a2dcdr.settings import GateSettings, Settings

logger = logging.getLogger(__name__)

_ENOUGH_FOR_BOTH_LABELS = 2000
_OF_ONE_RUN = {"inherit", "eval_since", "seed"}
# Allowing for one bad file, or borrowing a cluster, must not change the daily command.
_NOT_UNDER_FLAGS: dict[str, Any] = dict.fromkeys([*_OF_ONE_RUN, "max_bad_share"], True) | {
    "training": {"strategy"}
}
_LABEL_RULES = {"label_threshold", "positive_labels"}
_FIXED_FOR_THE_ROOT = ("width", "history_limit")


def in_force(given: Settings, old: ModelDescription | None) -> Settings:
    """What a run leaves unsaid stays the model's: the defaults could expire what that has kept."""
    values = given.model_dump(exclude_unset=True, exclude={"inherit"})
    if old is None:
        return Settings(**values)
    before = old.settings.model_dump(exclude=_OF_ONE_RUN)
    if given.inherit:
        named = values.keys() - _OF_ONE_RUN
        kept = old.settings.model_dump(exclude=_NOT_UNDER_FLAGS if named else _OF_ONE_RUN)
        values = _over(kept | {"gate": _no_laxer_than_usual(old.settings.gate)}, values)
    settings = Settings(**values)
    if changes := list(_changes(before, settings.model_dump(exclude=_OF_ONE_RUN))):
        logger.info("This run changes the model's settings: %s.", "; ".join(changes))
    return settings


def _no_laxer_than_usual(gate: GateSettings) -> dict[str, Any]:
    """Forcing one day through must not leave the gate open."""
    return gate.model_dump() | {
        "min_auc": gate.min_auc if (gate.min_auc or 0) > 0.5 else None,
        "tolerance": min(gate.tolerance, GateSettings().tolerance),
    }


def _over(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    replaces_rule = _LABEL_RULES & new.keys()
    merged = {name: old[name] for name in old if not (replaces_rule and name in _LABEL_RULES)}
    for name, value in new.items():
        merged[name] = _over(old.get(name, {}), value) if isinstance(value, dict) else value
    return merged


def _changes(old: Mapping[str, Any], new: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for name in {**old, **new}:
        values = old.get(name), new.get(name)
        if any(isinstance(value, dict) for value in values):
            yield from _changes(values[0] or {}, values[1] or {}, f"{prefix}{name}.")
        elif (texts := list(map(_as_text, values)))[0] != texts[1]:
            yield f"{prefix}{name} from {texts[0]} to {texts[1]}"


def _as_text(value: object) -> str:
    return "none" if value in (None, ()) else json.dumps(value, default=str, ensure_ascii=False)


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
                    f"Keep the model's settings, or start afresh with {fix}."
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
