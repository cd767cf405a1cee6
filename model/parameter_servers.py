"""Training on a cluster: the chief makes batches, workers take steps, and servers keep state."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import contextmanager
from functools import cache
from typing import Any

import tensorflow as tf

from a2dcdr.errors import UserError
from a2dcdr.model.cluster import Cluster
from a2dcdr.model.strategy import Strategy, Terms

logger = logging.getLogger(__name__)

# One step to take and one in waiting, so that no worker is idle while the chief hands one out.
_STEPS_PER_WORKER = 2
_RESUME = "Once every task is up, run the same command again: it resumes after the last full epoch."


def start_server(cluster: Cluster) -> Any:
    """Starts this process's worker or ps task, which does whatever a chief asks of it."""
    own = cluster.own
    try:
        return tf.distribute.Server(tf.train.ClusterSpec(cluster.jobs), own.job, own.number, "grpc")
    except tf.errors.OpError:
        raise UserError(f"Cannot listen as {own}. Is its port in use?") from None


class ParameterServers(Strategy):
    """Workers take steps independently. If one is lost, the others take over its step."""

    def __init__(self, timeout: float) -> None:
        self._cluster, self._timeout = Cluster(), timeout
        if self._cluster.own.job != "chief":
            raise UserError(
                f"Only the chief trains, but TF_CONFIG makes this task {self._cluster.own}. "
                "Start it with `a2dcdr worker`."
            )
        self._cluster.wait(timeout)
        with self.explaining_failures():
            self._coordinator = _connect(*map(tuple, self._cluster.jobs.values()))
        servers = [f"/job:ps/task:{task.number}/device:CPU:0" for task in self._cluster.tasks("ps")]
        super().__init__(self._coordinator.strategy, servers)
        self._under_way: deque[Any] = deque()
        self._absent = ""

    def start(self, step: Any, inputs: object) -> list[Terms]:
        tensors = tf.nest.map_structure(_as_tensor, step.structured_input_signature[0][0], inputs)
        self._under_way.append(self._in_time(self._coordinator.schedule, step, (tensors,)))
        return self._results(leaving=_STEPS_PER_WORKER * len(self._cluster.jobs["worker"]))

    def finish(self) -> list[Terms]:
        results = self._results(leaving=0)
        if (absent := self._cluster.absent("worker")) and absent != self._absent:
            logger.warning("Going on without %s.", absent)
        self._absent = absent
        return results

    @contextmanager
    def explaining_failures(self) -> Iterator[None]:
        try:
            yield
        except tf.errors.OpError as error:
            raise self._failure(f"The cluster failed ({error.message.strip()})") from error

    def _results(self, leaving: int) -> list[Terms]:
        ended = range(len(self._under_way) - leaving)
        return [self._in_time(self._under_way.popleft().fetch) for _ in ended]

    def _in_time(self, function: Callable[..., Any], *arguments: object) -> Any:
        """The coordinator has no timeout: with no worker left, it would wait for ever."""
        result: futures.Future[Any] = futures.Future()

        def call() -> None:
            try:
                result.set_result(function(*arguments))
            except Exception as error:
                result.set_exception(error)

        threading.Thread(target=call, daemon=True).start()
        try:
            return result.result(self._timeout)
        except futures.TimeoutError:
            raise self._failure(f"A step did not end within {self._timeout:g} s") from None

    def _failure(self, otherwise: str) -> UserError:
        absent = self._cluster.absent("ps", "worker")
        return UserError(f"{f'Lost {absent}' if absent else otherwise}. {_RESUME}")


def _as_tensor(spec: tf.TensorSpec, value: object) -> tf.Tensor:
    return tf.convert_to_tensor(value, spec.dtype)


@cache
def _connect(chief: tuple[str, ...], worker: tuple[str, ...], ps: tuple[str, ...]) -> Any:
    """Once in a process, as TensorFlow never gives up the chief's port."""
    # TensorFlow warns of this for each weight of a step that is traced before it is scheduled.
    tf.get_logger().addFilter(lambda record: "is invoked without using" not in str(record.msg))
    jobs = tf.train.ClusterSpec({"chief": chief, "worker": worker, "ps": ps})
    resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(
        jobs, task_type="chief", task_id=0, rpc_layer="grpc"
    )
    strategy = tf.distribute.ParameterServerStrategy(resolver)
    return tf.distribute.coordinator.ClusterCoordinator(strategy)
