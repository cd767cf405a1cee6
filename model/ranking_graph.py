"""The network arranged for requests: one user, many candidates.

A score needs only a few dot products with each item's vector. So the item encoder's last layer is
folded into the vectors that it is multiplied with, and the track record is counted once for each
distinct value instead of once for each candidate.
"""

from collections.abc import Mapping

import tensorflow as tf

from a2dcdr.model.encoders import History
from a2dcdr.model.network import ClickNetwork, embed


def rank(network: ClickNetwork, inputs: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    """Takes `rank_inputs`. The `contributions`, `track_record` and `bias` add up to the logit."""
    domain, domains = inputs["domain"], network.domains
    users, values = tf.unstack(tf.shape(inputs["rows"])[:2])
    rows = tf.cast(tf.reshape(inputs["rows"], [-1, network.width]), tf.float32)
    first = tf.range(users)[:, None] * values  # Each user's rows follow the last one's.
    context, items = inputs["context"] + first, inputs["items"] + first[..., None]
    past, label, timestamp = (
        tf.experimental.numpy.swapaxes(part, 0, 1)
        for part in (
            inputs["history"] + first[..., None, None],
            inputs["history_label"],
            inputs["history_timestamp"],
        )
    )

    events = tf.reshape(past, [-1, past.shape[-1]])
    tokens = network.tokens(
        network.item_encoder(embed(rows, events[:, : network.item_fields]))
        + embed(rows, events[:, network.item_fields :]),
        tf.repeat(tf.range(domains), tf.size(label) // domains),
        tf.reshape(label, [-1]),
    )
    end = tf.transpose(inputs["history_length"])[..., None]
    tokens = tf.reshape(tokens, [domains, users, tf.shape(label)[2], network.width])
    history = History(tokens, timestamp, tf.zeros_like(end), end)
    request = embed(rows, context)
    states = network.encoder(history, request[:, None], inputs["timestamp"][:, None])
    requests = network.requests(states, tf.range(users), domain, request)

    prior = tf.broadcast_to(tf.transpose(network.prior), [users, 1, network.width])
    directions = tf.concat([requests.users, prior], 1)
    offsets = tf.concat([tf.linalg.matvec(requests.users, network.common), requests.bias], 1)
    dots = network.item_encoder.dot(embed(rows, items), directions)
    contributions, bias = _terms(network, dots, offsets)

    fields = past.shape[-1]
    record = tf.zeros([users * values, fields, domains])
    if len(network.without_skips) < domains:
        visible = history.visible()[:, :, 0]
        record = network.record.by_value(past, label, visible, domain, values)
        if network.without_skips:
            record *= tf.repeat(network.has_skips(domain), values)[:, None, None]
    flat, field = tf.reshape(record, [-1, domains]), tf.range(fields)
    track_record = embed(flat, items * fields + field[: network.item_fields])
    track_record += embed(flat, context * fields + field[network.item_fields :])[:, None]
    recorded = tf.linalg.matvec(track_record, tf.ones(domains))
    return {
        "ctr": tf.sigmoid(tf.add_n([*contributions, bias, recorded])),
        "contributions": tf.stack(contributions, 2),
        "track_record": track_record,
        "bias": bias,
        "directions": directions,
        "offsets": offsets,
        "value_record": tf.reshape(tf.reduce_sum(record, 2), [users, values, fields]),
    }


def item_vectors(network: ClickNetwork, inputs: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    """Gives [width, items], the layout in which `catalogue` reads them fastest."""
    rows = tf.cast(inputs["rows"], tf.float32)
    return {"vectors": tf.transpose(network.item_encoder(embed(rows, inputs["items"])))}


def catalogue(network: ClickNetwork, inputs: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    """One user's logits, without the track record, for items that are encoded already."""
    dots = tf.matmul(inputs["directions"], inputs["vectors"])
    contributions, bias = _terms(network, dots[None], inputs["offsets"][None])
    return {"logits": tf.add_n([*contributions, bias])[0]}


def _terms(
    network: ClickNetwork, dots: tf.Tensor, offsets: tf.Tensor
) -> tuple[list[tf.Tensor], tf.Tensor]:
    *affinities, bias = tf.unstack(dots + offsets[..., None], axis=1)
    return network.fusion.contributions(affinities, network.width), bias
