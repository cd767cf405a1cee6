"""A²DCDR in Keras: its parts, the whole model, its training and its export."""

import os

# TensorFlow Recommenders needs `tf.keras` to be Keras 2.
os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")
