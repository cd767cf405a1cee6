"""What one training step sees of one domain."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from a2dcdr.data_tools.ragged import Array
from a2dcdr.offline.interactions import Matrix, edge_list, log_popularity
from a2dcdr.offline.settings import GraphSettings

# The sampled softmax estimates a contest with this many random items. Beyond the rivals that an
# item can hope to beat, a larger contest only adds noise.
_RIVALS = 1000


class Batch(NamedTuple):
    edges: Array  # [edges, 2], the graph that the encoders see
    popularity: Array  # [items], on that graph
    users: Array  # [batch]
    answers: Array  # [batch]
    negatives: Array  # [negatives] for the softmax, else [batch, negatives]
    oversampling: Array  # [negatives], log of an item's expected draws over its share of the rivals
    active: Array  # [users], 1 for those with an edge


def batch_spec(settings: GraphSettings) -> Batch:
    floats, indices = tf.TensorSpec([None]), tf.TensorSpec([None], tf.int64)
    negatives = indices if settings.loss == "softmax" else tf.TensorSpec([None, None], tf.int64)
    return Batch(
        tf.TensorSpec([None, 2], tf.int64), floats, indices, indices, negatives, floats, floats
    )


class Sampler:
    """Hides some edges and asks for them: an edge that the encoders see gives itself away."""

    def __init__(self, matrix: Matrix, settings: GraphSettings, random: np.random.Generator):
        self._shape, self._settings, self._random = matrix.shape, settings, random
        self._edges = edge_list(matrix)

    def draw(self) -> Batch:
        settings, random, (user_count, item_count) = self._settings, self._random, self._shape
        hidden = random.random(len(self._edges)) < settings.hidden_share
        hidden &= not hidden.all()
        visible = np.compress(~hidden, self._edges, axis=0)
        degrees = np.bincount(visible[:, 1], minlength=item_count)
        catalogue = np.flatnonzero(degrees)

        eligible = (hidden | (settings.hidden_share == 0)) & (degrees[self._edges[:, 1]] > 0)
        asked = np.flatnonzero(eligible)
        asked = random.choice(asked, min(len(asked), settings.batch_size), replace=False)

        if settings.loss == "softmax":
            chances = np.sqrt(degrees) / np.sqrt(degrees).sum()
            negatives = random.choice(item_count, settings.negatives, p=chances)
            oversampling = np.log(chances[negatives] * len(negatives) * len(catalogue) / _RIVALS)
        else:
            negatives = random.choice(catalogue, (len(asked), settings.negatives))
            oversampling = np.zeros(settings.negatives)
        return Batch(
            edges=visible,
            popularity=log_popularity(visible, item_count),
            users=self._edges[asked, 0],
            answers=self._edges[asked, 1],
            negatives=negatives,
            oversampling=oversampling.astype(np.float32),
            active=(np.bincount(visible[:, 0], minlength=user_count) > 0).astype(np.float32),
        )
