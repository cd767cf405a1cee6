"""Weight averaging: the model that is validated and served is a mean over training's steps.

Step `t` has the weight `t * (t + 1)`, so early steps fade and no horizon needs tuning.
"""

import tensorflow as tf


def total_weight(steps: tf.Tensor) -> tf.Tensor:
    """The weight of the first `steps` steps together."""
    return steps * (steps + 1) * (steps + 2) / 3


def newest_share(steps: tf.Tensor) -> tf.Tensor:
    """The last step's share of the mean."""
    return 3 / (steps + 2)
