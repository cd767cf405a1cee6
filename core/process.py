"""Settings of a whole process, which only a process of our own may change."""

import atexit
import gc
import os


def suit_small_machine() -> None:
    """Our ops are small, so two cores do more by running two of them than by sharing one.

    It must run before TensorFlow starts.
    """
    if (os.cpu_count() or 1) <= 2:
        os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")


def collect_rarely() -> None:
    """TensorFlow and TFX make millions of lasting objects, and walking them takes seconds.

    That would happen again and again as they load and trace, and once more on exit.
    """
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
