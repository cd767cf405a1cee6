"""Training on a cluster: the chief makes batches, workers take steps, and servers keep state."""

import logging
import os
import re
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Any, NamedTuple

import tensorflow as tf

from a2dcdr.errors import UserError
from a2dcdr.model.cluster import Cluster, Task
from a2dcdr.model.strategy import Strategy, Terms

logger = logging.getLogger(__name__)

_ATTEMPTS = 3
_LONGEST_PING_SECONDS = 60
_RESUME = "Once every task is up, run the same command again: it resumes after the last full epoch."


def start_server(cluster: Cluster) -> Any:
    """Starts this process's worker or ps task, which does whatever a chief asks of it."""
    cluster.check_exposure()
    own = cluster.own
    try:
        return tf.distribute.Server(tf.train.ClusterSpec(cluster.jobs), own.job, own.number, "grpc")
    except tf.errors.OpError:
        raise UserError(f"Cannot listen as {own}. Is its port in use?") from None


class _Step(NamedTuple):
    function: Any
    inputs: object

    def take_on(self, worker: Task) -> Terms:
        with tf.device(f"/job:worker/replica:0/task:{worker.number}"):
            for _ in range(_ATTEMPTS - 1):
                with suppress(tf.errors.OpError):
                    return self._take()
            return self._take()

    def _take(self) -> Terms:
        return {name: term.numpy() for name, term in self.function(self.inputs).items()}


class ParameterServers(Strategy):
    """Workers take steps independently. If one fails or falls silent, another takes its step.

    `ClusterCoordinator` would hand out the steps, but it has no timeout, tells a lost worker by the
    wording of an error, and can fail when one dies between a step's end and the result's arrival.
    """

    def __init__(self, timeout: float) -> None:
        self._cluster, self._timeout = Cluster(), timeout
        if self._cluster.own.job != "chief":
            raise UserError(
                f"Only the chief trains, but TF_CONFIG makes this task {self._cluster.own}. "
                "Start it with `a2dcdr worker`."
            )
        self._cluster.check_exposure()
        self._cluster.wait(timeout)
        # Without pings, a call to a machine that has vanished would never return, even on exit.
        pause = round(1000 * min(timeout, _LONGEST_PING_SECONDS))
        pings = f"grpc.keepalive_time_ms={pause},grpc.keepalive_timeout_ms={pause}"
        os.environ.setdefault("TF_GRPC_DEFAULT_OPTIONS", pings)
        with self.explaining_failures():
            distribution = _connect(*map(tuple, self._cluster.jobs.values()))
        servers = [f"/job:ps/task:{task.number}/device:CPU:0" for task in self._cluster.tasks("ps")]
        super().__init__(distribution, servers)
        self._idle = deque(self._cluster.tasks("worker"))
        self._lost: list[Task] = []
        self._waiting: deque[_Step] = deque()
        self._under_way: dict[futures.Future[Terms], tuple[Task, _Step]] = {}

    def start(self, step: Any, inputs: object) -> list[Terms]:
        [specs], _ = step.structured_input_signature
        tensors = tf.nest.map_structure(lambda x, spec: tf.constant(x, spec.dtype), inputs, specs)
        self._waiting.append(_Step(step, tensors))
        results = []
        while self._hand_out():
            results += self._collect()
        return results

    def finish(self) -> list[Terms]:
        results = []
        while self._hand_out() or self._under_way:
            results += self._collect()
        # TensorFlow can renew its connections only to a whole cluster.
        if self._lost and not self._cluster.absent("worker"):
            self._readmit()
        return results

    @contextmanager
    def explaining_failures(self) -> Iterator[None]:
        try:
            yield
        except tf.errors.OpError as error:
            raise self._failure(error.message) from error

    def _hand_out(self) -> bool:
        """Whether a step is still waiting for a worker."""
        while self._waiting and self._idle:
            worker, step = self._idle.popleft(), self._waiting.popleft()
            self._under_way[_in_background(partial(step.take_on, worker))] = worker, step
        return bool(self._waiting)

    def _collect(self) -> list[Terms]:
        ended, silent = futures.wait(self._under_way, self._timeout, futures.FIRST_COMPLETED)
        if not ended:
            for future in silent:
                self._lose(*self._under_way.pop(future), f"No step ended in {self._timeout:g} s")
        results = []
        for future in ended:
            worker, step = self._under_way.pop(future)
            try:
                results.append(future.result())
                self._idle.append(worker)
            except tf.errors.OpError as error:
                self._lose(worker, step, error.message)
        return results

    def _lose(self, worker: Task, step: _Step, reason: str) -> None:
        if not (self._idle or self._under_way) or self._cluster.absent("ps"):
            raise self._failure(reason)
        reason = _first_line(reason) if worker.answers() else "it does not answer"
        logger.warning("Going on without %s: %s.", worker, reason)
        self._lost.append(worker)
        self._waiting.append(step)

    def _readmit(self) -> None:
        jobs = tf.train.ClusterSpec(self._cluster.jobs)
        renew = partial(tf.config.experimental_connect_to_cluster, jobs, "chief", protocol="grpc")
        try:
            _in_background(renew).result(self._timeout)
        except futures.TimeoutError:
            raise self._failure(f"No new connection was made in {self._timeout:g} s") from None
        logger.info("Taking back %s.", ", ".join(map(str, self._lost)))
        self._idle.extend(self._lost)
        self._lost.clear()

    def _failure(self, reason: str) -> UserError:
        if absent := self._cluster.absent("ps", "worker"):
            return UserError(f"Lost {absent}. {_RESUME}")
        return UserError(f"The cluster failed: {_first_line(reason)}. {_RESUME}")


def _first_line(message: str) -> str:
    """Without the name of the graph, which TensorFlow puts before the cause."""
    return re.sub(r"{{.*?}}", "", message).strip().partition("\n")[0].rstrip(".")


def _in_background(function: Callable[[], Any]) -> futures.Future[Any]:
    """Unlike an executor's, this thread does not keep the process alive if it never returns."""
    result: futures.Future[Any] = futures.Future()

    def call() -> None:
        try:
            result.set_result(function())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    return result


@cache
def _connect(chief: tuple[str, ...], worker: tuple[str, ...], ps: tuple[str, ...]) -> Any:
    """Once in a process, as TensorFlow never gives up the chief's port."""
    # TensorFlow says this for each weight of a step that its own coordinator does not trace.
    tf.get_logger().addFilter(lambda record: "is invoked without using" not in str(record.msg))
    jobs = tf.train.ClusterSpec({"chief": chief, "worker": worker, "ps": ps})
    resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(
        jobs, task_type="chief", task_id=0, rpc_layer="grpc"
    )
    return tf.distribute.ParameterServerStrategy(resolver)
