"""The steps of a run. TFX's components call them, and so does `fit`."""
