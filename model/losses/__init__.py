"""The method's three auxiliary losses. Each is a Keras layer, because each has weights to learn.

All take samples as [batch, width], and optional weights, [batch], of which 0 leaves a sample out.
"""

from a2dcdr.model.losses.club import CLUB
from a2dcdr.model.losses.dc_mmd import DCMMD, squared_mmd
from a2dcdr.model.losses.reconstructor import Reconstructor

__all__ = ["CLUB", "DCMMD", "Reconstructor", "squared_mmd"]
