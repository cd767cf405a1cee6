"""One module for each table of figures in docs/. Run them as `python -m benchmarks.NAME`."""

import os

from a2dcdr.process import suit_small_machine

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("NO_GCE_CHECK", "true")

# Our models get the threads that the command line gives them. The peers keep their own defaults.
OUTSIDE_ENVIRONMENT = dict(os.environ)
suit_small_machine()
