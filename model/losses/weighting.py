import tensorflow as tf


def sample_shares(samples: tf.Tensor, weights: tf.Tensor | None) -> tf.Tensor:
    """Each sample's share of a weighted mean, [batch]. All are 0 if no sample has any weight."""
    weights = tf.ones_like(samples[:, 0]) if weights is None else tf.cast(weights, samples.dtype)
    return tf.math.divide_no_nan(weights, tf.reduce_sum(weights))
