"""Keras layers that work in any model."""

from a2dcdr.model.layers.feed_forward import FeedForward
from a2dcdr.model.layers.gradient_reversal import GradientReversal
from a2dcdr.model.layers.tafc import TAFC
from a2dcdr.model.layers.track_record import TrackRecord

__all__ = ["TAFC", "FeedForward", "GradientReversal", "TrackRecord"]
