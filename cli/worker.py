"""The command that the other tasks of a training cluster run."""

import logging
import signal
import sys
import time
from typing import TYPE_CHECKING

from a2dcdr.errors import UserError

if TYPE_CHECKING:
    from a2dcdr.settings import Settings

logger = logging.getLogger(__name__)


def worker() -> None:
    """Be the worker or ps task that TF_CONFIG names, until stopped.

    It listens on every interface, and runs any code that it is sent. Use it only on a closed
    network.
    """
    from a2dcdr.model.cluster import Cluster

    cluster = Cluster()
    if cluster.own.job == "chief":
        raise UserError("TF_CONFIG makes this task the chief, which runs `a2dcdr run` or `fit`.")
    from a2dcdr.model.parameter_servers import start_server

    # A container's first process ignores the signals for which it has no handler.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    _server = start_server(cluster)
    logger.info("Listening as %s, on every interface and without authentication.", cluster.own)
    while True:  # The server's own `join` cannot be interrupted.
        time.sleep(1)


def serve_unless_chief(settings: "Settings") -> None:
    """Lets all of a cluster's tasks share the chief's command, as a Kubeflow TFJob has them do."""
    if settings.training.strategy != "parameter_servers":
        return
    from a2dcdr.model.cluster import Cluster

    if Cluster().own.job != "chief":
        worker()
