"""The ranking service and its client."""
