"""Uses TAFC, DC-MMD and CLUB inside a small Keras model of its own, on made-up data.

The model predicts clicks on products from what each user did among videos and among products.
"""

import numpy as np
import tensorflow as tf
import tf_keras as keras

from a2dcdr.model.layers import TAFC
from a2dcdr.model.losses import CLUB, DCMMD

USERS, PRODUCTS, CANDIDATES, TOPICS, FEATURES, WIDTH = 2048, 50, 10, 6, 64, 8


class ClickModel(keras.Model):
    def __init__(self) -> None:
        super().__init__()
        self.video_encompassing = keras.layers.Dense(WIDTH)
        self.product_encompassing = keras.layers.Dense(WIDTH)
        self.product_specific = keras.layers.Dense(WIDTH)
        self.products = keras.layers.Embedding(PRODUCTS, WIDTH)
        self.tafc, self.dc_mmd, self.club = TAFC(), DCMMD(), CLUB()

    def call(self, inputs: dict[str, tf.Tensor], training: bool = False) -> tf.Tensor:
        source = self.video_encompassing(inputs["videos"])  # [batch, width]
        encompassing = self.product_encompassing(inputs["products"])
        specific = self.product_specific(inputs["products"])
        if training:
            self.add_loss(0.1 * self.dc_mmd(source, encompassing, specific))
            # CLUB's second loss trains only its own estimator, so it needs no weight.
            bound, estimator_loss = self.club(encompassing, specific)
            self.add_loss(0.001 * bound + estimator_loss)
        users = tf.stack([source, encompassing, specific], axis=1)  # [batch, 3, width]
        return self.tafc(users, self.products(inputs["candidates"]))  # [batch, candidates]


def made_up_data() -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Both feeds show a user's taste for topics, each through noisy features of its own."""
    random = np.random.default_rng(0)
    taste, topics = random.normal(size=(USERS, TOPICS)), random.normal(size=(PRODUCTS, TOPICS))
    candidates = random.integers(PRODUCTS, size=(USERS, CANDIDATES))
    logits = np.einsum("ut,uct->uc", taste, topics[candidates])
    inputs = {
        feed: random.normal(taste @ random.normal(0, 0.2, (TOPICS, FEATURES)))
        for feed in ("videos", "products")
    }
    return inputs | {"candidates": candidates}, random.logistic(size=logits.shape) < logits


def main() -> dict[str, list[float]]:
    """Returns each epoch's losses. `val_loss` is the click loss alone, on users held out."""
    keras.utils.set_random_seed(0)
    model = ClickModel()
    click_loss = keras.losses.BinaryCrossentropy(from_logits=True)
    # For so few steps, compiling a graph would take longer than the training.
    model.compile(keras.optimizers.Adam(0.02), click_loss, run_eagerly=True)
    inputs, clicks = made_up_data()
    return model.fit(inputs, clicks, 256, epochs=4, validation_split=0.2, verbose=2).history


if __name__ == "__main__":
    main()
