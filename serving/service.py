"""What gRPC and REST share: choosing the version, admission, deadlines, statuses and metrics."""

import logging
import math
import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from pathlib import Path

from a2dcdr import protocol
from a2dcdr.data_tools.ragged import Array
from a2dcdr.embedding_store.file_store import FileStore
from a2dcdr.errors import StoreError, UserError
from a2dcdr.serving.admission import Admission
from a2dcdr.serving.deployment import Deployment
from a2dcdr.serving.engine import Engine
from a2dcdr.serving.metrics import Metrics
from a2dcdr.serving.options import ServerOptions
from a2dcdr.serving.refusal import Refusal, deadline
from a2dcdr.serving.tensors import Tensor

logger = logging.getLogger(__name__)

_OVERLAPPING = 3  # Calls that wait for another process can do so together.
_SECONDS_BETWEEN_COMPLAINTS = 5


class Service:
    def __init__(self, options: ServerOptions, scratch: Path) -> None:
        self.metrics = Metrics()
        self.deployment = Deployment(options, scratch, self.metrics.counted)
        local = not options.tf_serving and isinstance(self.deployment.serving.store, FileStore)
        # Each signature has a line of its own, so that a slow one does not hold up the ranking.
        self.lines = {
            name: Admission(1 if local else _OVERLAPPING, options.queue)
            for name in self.deployment.serving.signatures
        }
        self.capacity = sum(line.capacity for line in self.lines.values())
        self._complained = -math.inf
        self.refresh()

    def refresh(self) -> None:
        self.healthy = self.deployment.refresh()
        self.metrics.update(self.deployment.entry, self.deployment.cache)

    def engines(self, name: str, version: int | None, label: str) -> dict[int, Engine]:
        """The loaded versions that a model spec asks for, the serving one first."""
        engines = self.deployment.engines
        if not name:
            raise Refusal("INVALID_ARGUMENT", f"Set model_spec.name to {protocol.MODEL_NAME}.")
        if name != protocol.MODEL_NAME:
            raise Refusal("NOT_FOUND", f"This server has only the model {protocol.MODEL_NAME}.")
        if label:
            raise Refusal("INVALID_ARGUMENT", "This server has no version labels.")
        if version is None:
            return engines
        if version not in engines:
            loaded = " and ".join(map(str, engines))
            raise Refusal("NOT_FOUND", f"This server has only version {loaded}.")
        return {version: engines[version]}

    def predict(
        self,
        spec: tuple[str, int | None, str],
        signature: str,
        tensors: Callable[[Engine], Mapping[str, Tensor]],
        seconds: float,
    ) -> tuple[int, dict[str, Array]]:
        """Gives the version and the outputs, or raises `Refusal`.

        The tensors are read only once the call is admitted, so that refusing one costs little.
        """
        start, code, line = time.monotonic(), "INTERNAL", self.lines.get(signature)
        deadline.set(start + seconds)
        try:
            number, engine = next(iter(self.engines(*spec).items()))
            with line or nullcontext():
                outputs = engine.call(signature, tensors(engine))
            code = "OK"
            return number, outputs
        except Refusal as refusal:
            code = refusal.code
            raise
        except (StoreError, OSError) as error:
            code = "UNAVAILABLE"
            if start > self._complained + _SECONDS_BETWEEN_COMPLAINTS:
                self._complained = start
                logger.error("%s", error)
            raise Refusal(code, "The store or the dense model cannot be reached.") from None
        except UserError as error:
            code = "INVALID_ARGUMENT"
            raise Refusal(code, str(error)) from None
        finally:
            self.metrics.called(signature if line else "", code, time.monotonic() - start)
