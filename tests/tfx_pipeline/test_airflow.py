"""The DAG file as text, and in the Airflow that `make test-scale` installs."""

import ast
import json
import os
import random
import shutil
import sqlite3
import subprocess
from contextlib import closing, suppress
from pathlib import Path

import pytest

from a2dcdr import Settings, UserError
from a2dcdr.embedding_store.root import Root
from tests.fixtures import learned, read_rows, write_rows
from tests.tfx_pipeline.exports import (
    COMPONENTS,
    ODD,
    REPOSITORY,
    SETTINGS_FLAGS,
    assert_same_auc,
    export,
    needs_tfx,
    understood,
)

pytestmark = needs_tfx

BIN = Path(os.environ.get("A2DCDR_AIRFLOW", REPOSITORY / ".venv-airflow"), "bin")


def constants(dag):
    found = {}
    for node in ast.parse(dag.read_text(encoding="utf-8")).body:
        with suppress(AttributeError):
            found[node.targets[0].id] = ast.literal_eval(node.value)
    return found


def test_the_file_carries_all_of_runs_arguments_as_text_but_no_password(tmp_path, caplog):
    config = tmp_path / "settings.toml"
    config.write_text(f"eval_since = '2025-01-07'\ndomains.video.columns.label = '''{ODD}'''")
    dag = export(
        "airflow",
        f"video=/{ODD}/{{{{ds}}}}/{{{{ ds_nodash }}}}.csv",
        f"--root=/{ODD}",
        f"--config={config}",
        "--store=valkey://:s3cret@store:6379",
        f"--beam-arg=--job_name={ODD}",
        "--no-switch",
        out=tmp_path / "dag.py",
    )
    written = constants(dag)
    [log], given = written["LOGS"], understood(written["FLAGS"])
    assert log.format(ds="A", ds_nodash="B") == f"video=/{ODD}/A/B.csv"
    assert given["settings"] == Settings.load(config)
    assert (str(given["root"]), list(given["beam_arg"])) == (f"/{ODD}", [f"--job_name={ODD}"])
    assert (given["no_switch"], given["retry"], given["afresh"]) == (True, False, False)
    assert given["store"] == "valkey://store:6379"
    assert "s3cret" not in dag.read_text() + caplog.text
    assert "A2DCDR_STORE_PASSWORD" in caplog.text and "stay as they are" in caplog.text
    assert (written["COMPONENTS"], written["FOLDER"]) == (COMPONENTS, None)


def test_relative_paths_start_where_the_file_was_exported(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    written = constants(export("airflow", "day=1/", "--root=/model", out=Path("dag.py")))
    assert written["FOLDER"] == str(tmp_path)
    assert Path(written["COMMAND"]).is_file()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "No log"),
        (["logs", "--name=a b"], "Expected a --name"),
        (["video=s3://key:s3cret@bucket/logs"], "without credentials"),
    ],
)
def test_a_mistake_writes_no_file(tmp_path, arguments, message):
    with pytest.raises(UserError, match=message):
        export("airflow", *arguments, "--root=/model", out=tmp_path / "dag.py")
    assert not list(tmp_path.iterdir())


class Airflow:
    def __init__(self, home):
        self.home, self.dags = home, home / "dags"
        self.dags.mkdir()
        assert self.start("airflow", "db", "migrate").returncode == 0

    def start(self, program, *arguments):
        variables = {
            "AIRFLOW_HOME": str(self.home),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
            "SCARF_ANALYTICS": "false",
        }
        return subprocess.run(
            [BIN / program, *arguments],
            env=os.environ | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=1800,
        )

    def day(self, name, date):
        """Each task's state and tries, and all that they printed."""
        printed = self.start("airflow", "dags", "test", name, date).stdout
        print(printed)
        query = """SELECT task_id, task_instance.state, try_number FROM task_instance
            JOIN dag_run USING (dag_id, run_id) WHERE dag_run.id = (SELECT max(id) FROM dag_run)"""
        with closing(sqlite3.connect(self.home / "airflow.db")) as database:
            return {task: tuple(rest) for task, *rest in database.execute(query)}, printed


@pytest.fixture(scope="module")
def airflow(tmp_path_factory):
    return Airflow(tmp_path_factory.mktemp("airflow"))


@pytest.mark.scale
def test_days_continue_the_model_and_neither_a_refusal_nor_a_repeat_stops_them(
    airflow, log, days, continued, tmp_path
):
    (logs := tmp_path / ODD).mkdir()
    noise, coin = read_rows(days[1]), random.Random(0)
    noise = write_rows(tmp_path / "noise.csv", [r | {"label": coin.randrange(2)} for r in noise])
    for number, source in enumerate([log, days[0], noise, days[0]], 1):
        shutil.copy(source, logs / f"2025-02-0{number}_2025020{number}.csv")
    root, pattern = tmp_path / "my model", logs / "{{ ds }}_{{ ds_nodash }}.csv"
    export("airflow", pattern, f"--root={root}", *SETTINGS_FLAGS, out=airflow.dags / "daily.py")
    succeeded = dict.fromkeys(COMPONENTS, ("success", 1))

    for version in (1, 2):
        assert airflow.day("a2dcdr", f"2025-02-0{version}")[0] == succeeded
        assert_same_auc(root, continued, version)
    assert learned(root) == learned(continued)

    tasks, printed = airflow.day("a2dcdr", "2025-02-03")
    assert tasks == succeeded | {"Publisher": ("failed", 1)}
    assert "Not published (refused): " in printed

    tasks, _ = airflow.day("a2dcdr", "2025-02-04")
    assert {state for state, _ in tasks.values()} == {"skipped"}
    assert Root(root).serving() == 2


@pytest.mark.scale
def test_a_backfill_goes_in_date_order_and_each_day_runs_once_it_is_over(airflow, tmp_path):
    flags = ["--root=/model", "--start-date=2025-02-01", "--hour=3", "--retries=5"]
    dag = export("airflow", "/logs", *flags, out=tmp_path / "dag.py")
    script = """if True:
        import json, runpy, sys
        from airflow.timetables.base import TimeRestriction
        dag = runpy.run_path(sys.argv[1])["dag"]
        interval, runs, limits = None, [], TimeRestriction(dag.start_date, None, dag.catchup)
        for _ in range(2):
            run = dag.timetable.next_dagrun_info(
                last_automated_data_interval=interval, restriction=limits
            )
            interval = run.data_interval
            runs.append(f"{run.logical_date:%m-%d} at {run.run_after:%m-%d %H}")
        tasks = [[t.task_id, t.retries, t.depends_on_past, *t.upstream_task_ids] for t in dag.tasks]
        print(json.dumps([runs, dag.max_active_runs, tasks]))
    """
    printed = airflow.start("python", "-c", script, dag).stdout
    runs, active, tasks = json.loads(printed.splitlines()[-1])
    assert (runs, active) == (["02-01 at 02-02 03", "02-02 at 02-03 03"], 1)
    assert tasks == [[name, 5, False, *COMPONENTS[:i][-1:]] for i, name in enumerate(COMPONENTS)]
