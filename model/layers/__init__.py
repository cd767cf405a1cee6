"""Keras layers that work in any model."""

from a2dcdr.model.layers.gradient_reversal import GradientReversal
from a2dcdr.model.layers.tafc import TAFC

__all__ = ["TAFC", "GradientReversal"]
