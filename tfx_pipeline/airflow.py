"""`export airflow`: a DAG file that starts our command, so Airflow needs none of our packages."""

import re
from collections.abc import Sequence
from datetime import date
from importlib.resources import files
from pathlib import Path
from string import Template

from a2dcdr.errors import UserError
from a2dcdr.object_store import is_uri
from a2dcdr.tfx_pipeline.schedule import COMPONENTS, RETRY_SECONDS, Schedule


def write_dag(schedule: Schedule, out: Path, command: str, start: date | None, hour: int) -> None:
    if not re.fullmatch(r"[\w.-]{1,250}", schedule.name):
        raise UserError(f'Expected a --name of letters, digits and "_.-", got "{schedule.name}".')
    # A file with full paths alone can move to a machine that lacks this folder.
    paths = [*schedule.paths(), command] if "/" in command else schedule.paths()
    anchored = all(is_uri(path) or path.startswith(("/", "~")) for path in paths)
    template = files("a2dcdr.tfx_pipeline") / "templates" / "airflow_dag.py.txt"
    text = Template(template.read_text(encoding="utf-8")).substitute(
        command=repr(command),
        logs=_listed(schedule.log_formats()),
        flags=_listed(schedule.flags()),
        components=_listed(COMPONENTS),
        folder=repr(None if anchored else str(Path.cwd())),
        # Airflow 2 wants a start even without a backfill, and runs no task for a day before it.
        start=start or date(2000, 1, 1),
        backfill=start is not None,
        retries=schedule.retries,
        retry_seconds=RETRY_SECONDS,
        name=repr(schedule.name),
        hour=hour,
    )
    out.write_text(text, encoding="utf-8")


def _listed(texts: Sequence[str]) -> str:
    return "".join(["[\n", *(f"    {text!r},\n" for text in texts), "]"])
