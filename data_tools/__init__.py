"""Logs to events, and events to timelines. Nothing here imports TensorFlow."""
