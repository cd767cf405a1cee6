"""What a first run learns about its logs: their domains, and their features' kinds and buckets."""

import logging
from collections.abc import Iterable, Sequence

import pyarrow as pa

from a2dcdr.data_tools.event_types import check_positive_labels
from a2dcdr.data_tools.fold import Fold
from a2dcdr.data_tools.logs import LogFormat, Source, read_logs
from a2dcdr.data_tools.schema import EventSchema
from a2dcdr.data_tools.survey import Survey, survey
from a2dcdr.embedding_store.root import SpanFiles
from a2dcdr.errors import UserError
from a2dcdr.model.spans import read_span
from a2dcdr.settings import Settings
from a2dcdr.times import to_iso, to_milliseconds

logger = logging.getLogger(__name__)

_HELD_OUT_SHARE = 0.1


def infer_schema(logs: Sequence[Source], settings: Settings) -> EventSchema:
    found = survey(read_logs(logs, log_format := LogFormat.of(settings)))
    check_positive_labels(log_format)  # A slip there would be the cause of a domain without clicks.
    if found.first_event == found.last_event:
        raise UserError(
            f"Every event has the time {to_iso(found.first_event)}, so none can be predicted from "
            "earlier ones. Check the timestamp column."
        )
    until = held_out_since(found, settings)
    item, context = (
        tuple(found.feature(name, settings, until) for name in names)
        for names in (settings.item_features, settings.context_features)
    )
    return EventSchema(domains=found.domains(), item_features=item, context_features=context)


def check_first_model(found: Survey, span: SpanFiles, schema: EventSchema, since: int) -> None:
    """Also tells the user what was made of their domains and features."""
    for domain in schema.domains:
        if (first := found.first_events.get(domain.name, since)) >= since:
            raise UserError(
                f'Domain "{domain.name}" has no events to train on: none is before '
                f"{to_iso(min(first, since))}, and the rest are held out. Set a later --eval-since."
            )
        kind = "clicks and skips" if domain.has_skips else "no skips, so every event is a positive"
        logger.info("Domain %s: %s.", domain.name, kind)
    for feature in schema.features:
        kind = "numeric" if feature.numeric else "categorical"
        kind = f"a list, of which the first {feature.slots} are used" if feature.slots else kind
        logger.info("Feature %s: %s.", feature.name, kind)
    # The sample nearly always settles it, without holding all the users in memory.
    if not (_share_a_user([found.sample]) or _share_a_user(read_span(span))):
        logger.warning("No user is in both domains, so nothing can transfer. Check the user ids.")


def _share_a_user(tables: Iterable[pa.Table]) -> bool:
    pairs: Fold[pa.Table] = Fold(
        lambda parts: pa.concat_tables(parts).group_by(["domain", "user_hash"]).aggregate([])
    )
    for events in tables:
        pairs.add(events)
    users = pairs.result()["user_hash"]
    return len(users.unique()) < len(users)


def held_out_since(found: Survey, settings: Settings, continuing: bool = False) -> int:
    """The time from which events are kept from training, for the gate."""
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
