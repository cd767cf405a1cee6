"""The tasks of a training cluster, as `TF_CONFIG` lists them."""

import logging
import os
import socket
import time
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator, BaseModel, Field, NonNegativeInt, ValidationError

from a2dcdr.errors import UserError

logger = logging.getLogger(__name__)

_EXAMPLE = (
    '{"cluster": {"chief": ["a:2222"], "worker": ["b:2222"], "ps": ["c:2222"]}, '
    '"task": {"type": "chief", "index": 0}}'
)
_CONNECT_SECONDS = 5
_POLL_SECONDS = 0.5
_ROUTES = Path("/proc/net/route")  # A heading, and a line for each route beyond loopback.


def _host_and_port(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and 0 < int(port) < 2**16):
        raise ValueError(f'expected HOST:PORT, got "{address}"')
    return host.strip("[]"), int(port)


def _checked(address: str) -> str:
    _host_and_port(address)
    return address


Address = Annotated[str, AfterValidator(_checked)]


class Task(NamedTuple):
    job: str
    number: int
    address: str

    def __str__(self) -> str:
        return f"{self.job} {self.number} ({self.address})"

    def answers(self) -> bool:
        try:
            socket.create_connection(_host_and_port(self.address), _CONNECT_SECONDS).close()
        except (OSError, UnicodeError):
            return False
        return True


class _Jobs(BaseModel, frozen=True, extra="forbid"):
    # TensorFlow can do without the chief's address, but then tells the others that it is localhost.
    chief: list[Address] = Field(min_length=1, max_length=1)
    worker: list[Address] = Field(min_length=1)
    ps: list[Address] = Field(min_length=1)


class _Role(BaseModel, frozen=True):
    type: Literal["chief", "worker", "ps"]
    index: NonNegativeInt = 0


class _Config(BaseModel, frozen=True):
    cluster: _Jobs
    task: _Role


class Cluster:
    """`jobs` has each job's addresses, and `own` is this process's task."""

    def __init__(self) -> None:
        if not (text := os.environ.get("TF_CONFIG")):
            raise UserError(f"Parameter servers need the variable TF_CONFIG, such as {_EXAMPLE}.")
        try:
            config = _Config.model_validate_json(text)
        except ValidationError as error:
            problem = error.errors()[0]
            place = ", ".join(["TF_CONFIG", *filter(None, [".".join(map(str, problem["loc"]))])])
            raise UserError(f"{place}: {problem['msg']}. A valid one is {_EXAMPLE}.") from None
        self.jobs: dict[str, list[str]] = config.cluster.model_dump()
        addresses = [address for job in self.jobs.values() for address in job]
        for address in addresses:
            if addresses.count(address) > 1:
                raise UserError(f"TF_CONFIG lists {address} twice. Give each task its own address.")
        job, number = config.task.type, config.task.index
        if number >= len(self.jobs[job]):
            raise UserError(
                f"TF_CONFIG makes this task {job} {number}, but its cluster has only "
                f"{len(self.jobs[job])} of that type. Indices count from 0."
            )
        self.own = self.tasks(job)[number]

    def check_exposure(self) -> None:
        """TensorFlow listens on every interface, even for a task whose address is loopback."""
        host = _host_and_port(self.own.address)[0]
        local = host in ("localhost", "::1") or host.startswith("127.")
        if local and len(_ROUTES.read_bytes().splitlines()) > 1:
            raise UserError(
                f"TF_CONFIG puts {self.own} on loopback, but TensorFlow would let other machines "
                "run code in it. Start the tasks in a network namespace that has only loopback, "
                "or on a closed network, give them this machine's own address."
            )

    def tasks(self, *jobs: str) -> list[Task]:
        return [Task(job, *task) for job in jobs for task in enumerate(self.jobs[job])]

    def absent(self, *jobs: str) -> str:
        """Names the tasks of these jobs that do not answer."""
        return ", ".join(str(task) for task in self.tasks(*jobs) if not task.answers())

    def wait(self, seconds: float) -> None:
        """Returns once every task answers. TensorFlow itself would wait for ever, in silence."""
        deadline, announced = time.monotonic() + seconds, ""
        while absent := self.absent("worker", "ps"):
            if time.monotonic() > deadline:
                raise UserError(
                    f"No answer from {absent} in {seconds:g} s. Start each task with `a2dcdr "
                    "worker`, check TF_CONFIG, or raise training.cluster_timeout."
                )
            if absent != announced:
                logger.info("Waiting for %s.", announced := absent)
            time.sleep(_POLL_SECONDS)
