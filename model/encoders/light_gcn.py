from collections.abc import Sequence
from typing import Any

import tensorflow as tf
import tf_keras as keras

from a2dcdr.model.shapes import check_shapes


@keras.saving.register_keras_serializable("a2dcdr")
class LightGCN(keras.layers.Layer):
    """Averages embeddings with those of their neighbours, hop by hop (equations 1 to 3).

    The layer has no weights. A user has a state in each domain, made of their items there.

    Args:
        hops: How far embeddings travel.
        first_hop: The result is the mean from this hop on. Hop 0 is the embeddings themselves.
        joined: Items hear the sum of a user's states in all domains, as on one joined graph.
        item_damping: An edge is divided by the root of its user's degree, and by its item's degree
            to this power.

    Call arguments, each a list with an entry for each domain:
        edges: [edges, 2], the user's and the item's number.
        users: [users, width].
        items: [items, width]. Items that have no embeddings take a width of 0, which halves the
            work: users are then reached on even hops, and items on odd ones.

    Returns the users' and the items' representations, each as a list.
    """

    def __init__(
        self,
        hops: int = 2,
        first_hop: int = 0,
        joined: bool = False,
        item_damping: float = 0.5,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not 0 <= first_hop < hops:
            raise ValueError(f"LightGCN expected a first hop below {hops}, got {first_hop}.")
        self.hops, self.first_hop = hops, first_hop
        self.joined, self.item_damping = joined, item_damping

    def call(
        self, edges: Sequence[tf.Tensor], users: Sequence[tf.Tensor], items: Sequence[tf.Tensor]
    ) -> tuple[list[tf.Tensor], list[tf.Tensor]]:
        embedded = items[0].shape[-1] != 0
        for own_edges, own_users, own_items in zip(edges, users, items, strict=True):
            check_shapes(
                "LightGCN",
                edges=(own_edges, "edges ends"),
                users=(own_users, "users width"),
                items=(own_items, "items width" if embedded else "items none"),
            )
        graphs = self._normalise(edges, users, items)
        multiply = tf.sparse.sparse_dense_matmul
        items = items if embedded else []
        user_hops, item_hops = [users], [items]
        for hop in range(self.hops):
            if self.joined and hop and users:
                users = [tf.add_n(users)] * len(users)
            users, items = (
                [multiply(graphs[i], states) for i, states in enumerate(items)],
                [multiply(graphs[i], states, adjoint_a=True) for i, states in enumerate(users)],
            )
            user_hops.append(users)
            item_hops.append(items)
        return _mean(user_hops[self.first_hop :]), _mean(item_hops[self.first_hop :])

    def _normalise(
        self, edges: Sequence[tf.Tensor], users: Sequence[tf.Tensor], items: Sequence[tf.Tensor]
    ) -> list[tf.SparseTensor]:
        user_degrees = [_degrees(own[:, 0], users[0]) for own in edges]
        if self.joined:
            user_degrees = [tf.add_n(user_degrees)] * len(edges)
        graphs = []
        for own, degrees, own_items in zip(edges, user_degrees, items, strict=True):
            item_scales = _degrees(own[:, 1], own_items) ** -self.item_damping
            values = tf.gather(degrees**-0.5, own[:, 0]) * tf.gather(item_scales, own[:, 1])
            shape = tf.cast([tf.shape(users[0])[0], tf.shape(own_items)[0]], tf.int64)
            graphs.append(tf.SparseTensor(tf.cast(own, tf.int64), values, shape))
        return graphs

    def get_config(self) -> dict[str, Any]:
        names = ["hops", "first_hop", "joined", "item_damping"]
        return super().get_config() | {name: getattr(self, name) for name in names}


def _degrees(ends: tf.Tensor, nodes: tf.Tensor) -> tf.Tensor:
    return tf.math.unsorted_segment_sum(tf.ones_like(ends, nodes.dtype), ends, tf.shape(nodes)[0])


def _mean(hops: Sequence[Sequence[tf.Tensor]]) -> list[tf.Tensor]:
    reached = [states for states in hops if states]
    return [tf.add_n(states) / len(states) for states in zip(*reached, strict=True)]
