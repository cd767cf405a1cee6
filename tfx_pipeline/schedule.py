"""A daily `run`, as a scheduler is to start it: one command for each component."""

import logging
import re
from dataclasses import dataclass

from a2dcdr.embedding_store.address import PASSWORD_VARIABLE, without_password
from a2dcdr.job import Job
from a2dcdr.tfx_pipeline.uris import check_uris

logger = logging.getLogger(__name__)

# The pipeline's own, as a test checks. Asking it would mean loading TFX, which takes seconds.
COMPONENTS = (
    "Survey",
    "ExampleGen",
    "StatisticsGen",
    "SchemaCheck",
    "Transform",
    "Trainer",
    "Evaluator",
    "Publisher",
)
RETRY_SECONDS = 600
DATE = re.compile(r"\{\{\s*(ds|ds_nodash)\s*\}\}")


@dataclass(frozen=True)
class Schedule(Job):
    name: str
    retries: int

    def flags(self) -> list[str]:
        """What every component's `run` is given. It needs no file, and holds no password."""
        switches = {
            "--no-switch": not self.options.switch,
            "--retry": self.options.retry,
            "--afresh": self.options.afresh,
        }
        return [
            f"--root={self.root}",
            f"--settings-json={self.settings.model_dump_json(exclude_unset=True)}",
            *([f"--store={without_password(self.store)[0]}"] if self.store else []),
            *(f"--beam-arg={argument}" for argument in self.beam_args),
            *(switch for switch, on in switches.items() if on),
            "--json",
        ]

    def log_formats(self) -> list[str]:
        """The logs as format strings, whose only fields are `ds` and `ds_nodash`."""
        return [
            "".join(
                f"{{{part}}}" if i % 2 else part.replace("{", "{{").replace("}", "}}")
                for i, part in enumerate(DATE.split(log))
            )
            for log in self.logs
        ]

    def paths(self) -> list[str]:
        """The folders, files and URIs that the tasks must reach."""
        layouts = (self.settings, *self.settings.domains.values())
        return [
            self.root,
            *(re.sub(r"^[^/=]+=\s*(?=/|~|\w+://)", "", log) for log in self.logs),
            *(str(layout.catalogue) for layout in layouts if layout.catalogue),
        ]

    def check(self) -> None:
        """Keeps credentials out of the file, and tells of what may not do what was meant."""
        if self.store and without_password(self.store)[1]:
            logger.warning("The store's password is left out. Set %s for it.", PASSWORD_VARIABLE)
        check_uris(self.paths())
        for path in self.paths():
            if "{{" in (path if path == self.root else DATE.sub("", path)):
                logger.warning(
                    "The braces in %s stay as they are. Only {{ ds }} and {{ ds_nodash }} in a "
                    "log are filled in.",
                    path,
                )
