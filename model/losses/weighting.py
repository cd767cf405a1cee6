import tensorflow as tf


def sample_shares(samples: tf.Tensor, weights: tf.Tensor | None) -> tf.Tensor:
    """Each sample's share of a weighted mean, [batch]. All are 0 if no sample has any weight."""
    weights = tf.ones_like(samples[:, 0]) if weights is None else tf.cast(weights, samples.dtype)
    return tf.math.divide_no_nan(weights, tf.reduce_sum(weights))


def standardise(samples: tf.Tensor, weights: tf.Tensor | None) -> tf.Tensor:
    """Gives each dimension a weighted mean of 0 and a variance of 1."""
    shares = sample_shares(samples, weights)[:, None]
    centred = samples - tf.reduce_sum(shares * samples, 0)
    return centred * tf.math.rsqrt(tf.reduce_sum(shares * tf.square(centred), 0) + 1e-4)
