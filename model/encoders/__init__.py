"""Encoders: from a user's behaviour to two representations in each domain."""

from a2dcdr.model.encoders.behaviour_transformer import BehaviourTransformer, History
from a2dcdr.model.encoders.light_gcn import LightGCN

__all__ = ["BehaviourTransformer", "History", "LightGCN"]
