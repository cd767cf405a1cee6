import os


def suit_small_machine() -> None:
    """Our ops are small, so two cores do more by running two of them than by sharing one.

    It must run before TensorFlow starts. Only a process of our own should call it.
    """
    if (os.cpu_count() or 1) <= 2:
        os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
