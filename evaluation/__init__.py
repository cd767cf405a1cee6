"""Predictions for logged events, their metrics, and the gate."""
