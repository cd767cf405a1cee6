"""What a first run learns about its logs: their domains, and their features' kinds and buckets."""

import logging
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from a2dcdr.data_tools.logs import LIST_SEPARATOR, LogFormat, Source, read_logs
from a2dcdr.data_tools.schema import EVENT_COLUMNS, EventSchema, Feature
from a2dcdr.data_tools.survey import Survey, survey
from a2dcdr.errors import UserError
from a2dcdr.settings import Settings
from a2dcdr.times import to_iso, to_milliseconds

logger = logging.getLogger(__name__)

_HELD_OUT_SHARE = 0.1
_WHOLE_LISTS = 0.99
_FEWEST_SLOTS, _MOST_SLOTS = 2, 8
_RESERVED = {*EVENT_COLUMNS, "scored", "user_hash"}


def check_feature_names(settings: Settings) -> None:
    names = [*settings.item_features, *settings.context_features]
    taken = set(_RESERVED)
    for name in names:
        if name.casefold() in taken or name.startswith("history_"):
            raise UserError(f"{name} cannot be a feature: that name has another use already.")
        taken.add(name.casefold())
    kinds = settings.numeric_features + settings.categorical_features + settings.list_features
    for name in kinds + settings.trusted_features:
        if name not in names:
            raise UserError(f"{name} is given a kind, but is not an item or context feature.")
        if name in settings.numeric_features and name in settings.categorical_features:
            raise UserError(f"{name} cannot be both numeric and categorical.")


def infer_schema(logs: Sequence[Source], settings: Settings) -> EventSchema:
    found = survey(read_logs(logs, LogFormat.of(settings)))
    if found.first_event == found.last_event:
        raise UserError(
            f"Every event has the time {to_iso(found.first_event)}, so none can be predicted from "
            "earlier ones. Check the timestamp column."
        )
    until = held_out_since(found, settings)
    kinds = dict.fromkeys(settings.numeric_features, True)
    kinds |= dict.fromkeys(settings.categorical_features, False)

    def feature(name: str) -> Feature:
        if name not in settings.list_features:
            return found.feature(name, kinds.get(name), until)
        lengths = pc.count_substring(found.sample[name], LIST_SEPARATOR).to_numpy() + 1
        enough = np.quantile(lengths, _WHOLE_LISTS, method="higher")
        return Feature(name=name, slots=int(np.clip(enough, _FEWEST_SLOTS, _MOST_SLOTS)))

    item, context = (
        tuple(map(feature, names)) for names in (settings.item_features, settings.context_features)
    )
    return EventSchema(domains=found.domains(), item_features=item, context_features=context)


def held_out_since(found: Survey, settings: Settings, continuing: bool = False) -> int:
    if settings.eval_since is None:
        return found.newest(_HELD_OUT_SHARE)
    since = to_milliseconds(settings.eval_since)
    if continuing and since <= found.first_event:
        logger.info("--eval-since is before the new events, so their newest tenth is held out.")
        return found.newest(_HELD_OUT_SHARE)
    if not found.first_event < since <= found.last_event:
        raise UserError(
            f"--eval-since {to_iso(since)} leaves nothing to train on or nothing to evaluate: "
            f"the log runs from {to_iso(found.first_event)} to {to_iso(found.last_event)}."
        )
    return since
