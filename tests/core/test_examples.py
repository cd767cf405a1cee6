"""The manual's examples. A block runs, in its page's order, unless `EXCUSED` says why it cannot."""

import gzip
import json
import re
import shlex
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import typer.main

import a2dcdr
from a2dcdr.cli.arguments import pairs
from a2dcdr.cli.main import app
from a2dcdr.times import DAY
from tests.fixtures import read_rows, write_rows
from tests.servers import eventually, free_port

TOP = Path(__file__).parents[2]
PAGES = {
    path.relative_to(TOP).as_posix(): path.read_text(encoding="utf-8")
    for path in [TOP / "README.md", *sorted(TOP.glob("docs/*.md"))]
}
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)
NOT_CODE = ("csv", "text", "mermaid")
CLI = typer.main.get_command(app)

# A shell block that matches one of these is only parsed.
EXCUSED = {
    r"^make ": "It installs the project, and runs these tests.",
    r"\bpip install ": "It needs a package index.",
    r"\b(s3|gs)://": "It needs a cloud account.",
    r"valkey://cache\.internal": "It needs a store on another host.",
    r"^export TF_CONFIG=": "It needs a cluster.",
    r"^airflow dags ": "It needs Airflow. The schedulers' own tests run such a DAG.",
    r"^docker build ": "It needs Docker and a cluster.",
    r"^a2dcdr reproduce DATA_DIR": "It needs the paper's data.",
}
# These pages train `my-model` themselves. The others begin with the one that `FIRST_RUN` leaves.
UNTRAINED = {"README.md", "docs/training.md", "docs/python.md", "docs/distributed-training.md"}
FIRST_RUN = (
    "a2dcdr run clicks.csv --root my-model --item-features topic,price --context-features device"
)
ACTIVATE = ". .venv/bin/activate"


def blocks(page, *languages):
    return [text for language, text in FENCE.findall(PAGES[page]) if language in languages]


def runnable(page):
    """The page's Python blocks and shell commands, each with its language."""
    for language, text in FENCE.findall(PAGES[page]):
        if language == "python":
            yield language, text
        elif language == "sh" and not any(re.search(e, text, re.MULTILINE) for e in EXCUSED):
            yield from ((language, words) for words in commands(text))


def commands(block):
    pending = ""
    for line in block.replace("\\\n", "").splitlines(keepends=True):
        pending += line
        try:
            words = shlex.split(pending, comments=True)
        except ValueError:  # A quotation goes on in the next line.
            continue
        pending = ""
        if words:
            yield words[:-1] if words[-1] == "&" else words
    assert not pending, "A quotation is not closed."


def subcommand(words):
    """The command that a line of `a2dcdr` names, and its arguments."""
    command, rest = CLI, [word for word in words[1:] if word != "--verbose"]
    while rest and rest[0] in getattr(command, "commands", ()):
        command = command.commands[rest.pop(0)]
    return command, rest


def prose(text):
    return FENCE.sub("", text)


@pytest.mark.parametrize("page", PAGES)
def test_every_block_is_of_a_known_kind_and_parses(page, tmp_path):
    found = FENCE.findall(PAGES[page])
    assert PAGES[page].count("```") == 2 * len(found)
    assert {language for language, _ in found} <= {"sh", "python", "toml", *NOT_CODE}
    for text in blocks(page, "python"):
        compile(text, page, "exec")
    for text in blocks(page, "toml"):
        (tmp_path / "example.toml").write_text(text)
        assert a2dcdr.Settings.load(tmp_path / "example.toml") != a2dcdr.Settings()
    comments = re.findall("^# (a2dcdr .*)", "".join(blocks(page, "toml")), re.MULTILINE)
    for text in blocks(page, "sh") + comments:
        for command, rest in (subcommand(w) for w in commands(text) if w[0] == "a2dcdr"):
            assert not hasattr(command, "commands"), f"{rest} names no command."
            given = command.make_context(command.name, rest).params
            if command.name != "reproduce":
                a2dcdr.Settings.load(None, pairs(given.get("overrides")))


@pytest.mark.parametrize("page", PAGES)
def test_what_runs_needs_no_other_program_or_host(page):
    for language, step in runnable(page):
        text = step if language == "python" else " ".join(step)
        assert language == "python" or text == ACTIVATE or step[0] in ("a2dcdr", "curl"), text
        local = re.sub(r"(http://)?(localhost|127\.0\.0\.1):850[01]\b", "", text)
        assert not re.search(r"://|[\w.]:\d{4}|Client\(\)|\$", local), text
        assert not text.startswith("curl") or local != text, text


def test_every_excuse_is_needed():
    shell = "".join(text for page in PAGES for text in blocks(page, "sh"))
    assert not [excuse for excuse in EXCUSED if not re.search(excuse, shell, re.MULTILINE)]


@pytest.mark.parametrize("page", PAGES)
def test_a_command_in_the_prose_has_the_options_that_it_is_given(page):
    for span in re.findall("`([^`]+)`", prose(PAGES[page])):
        command, rest = subcommand(["a2dcdr", *span.removeprefix("a2dcdr ").split()])
        if not hasattr(command, "commands"):
            options = {name for parameter in command.params for name in parameter.opts}
            assert set(re.findall(r"(?<![=\w-])--[\w-]+", " ".join(rest))) <= options, span


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_files_and_headings(page):
    for link in re.findall(r"\]\((?!https?://)([^)]+)\)", prose(PAGES[page])):
        name, _, anchor = link.partition("#")
        target = (TOP / page).parent / name if name else TOP / page
        assert target.exists(), link
        if anchor:
            titles = re.findall("^#+ (.*)", prose(target.read_text("utf-8")), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
            assert anchor in anchors, link


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """The files that the examples name."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Use tests/on_loopback.sh."
    pytest.importorskip("tfx")
    folder = tmp_path_factory.mktemp("examples")
    for name in ("logs", "archive", "orders"):
        (folder / name).mkdir()
    a2dcdr.simulate(folder / "clicks.csv", users=400)
    week = read_rows(folder / "clicks.csv")

    def later(days):
        return [row | {"timestamp": row["timestamp"] + days * DAY} for row in week]

    write_rows(folder / "logs/1.csv", week)
    write_rows(folder / "logs/2.csv", later(7))
    arms = [row | {"bucket": "ab"[int(row["user_id"][1:]) % 2]} for row in week + later(31)]
    write_rows(folder / "experiment.csv", arms)
    write_rows(folder / "views.csv", [row for row in week if row["domain"] == "video"])
    write_rows(folder / "orders/1.csv", [row for row in week if row["domain"] == "product"])
    with gzip.open(folder / "archive/2024-12.jsonl.gz", "wt") as file:
        file.writelines(f"{json.dumps(row)}\n" for row in later(-7))
    features = 'item_features = ["topic", "price"]\ncontext_features = ["device"]\n'
    (folder / "my-model.toml").write_text(features)
    return folder


@pytest.fixture(scope="module")
def trained(files, tmp_path_factory):
    folder = shutil.copytree(files, tmp_path_factory.mktemp("trained") / "work")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        in_process(FIRST_RUN.split())
    shutil.rmtree(folder / "my-model/pipeline")  # It names this folder's paths.
    return folder / "my-model"


def in_process(words):
    """Saves loading TensorFlow and TFX for each command, which would double the tests' time."""
    command, rest = subcommand(words)
    status = command.main(rest, standalone_mode=False)
    assert not status or (status == 3 and "--min" in words), words  # A threshold may be missed.


def serve(line, stack):
    with Path("serve.log").open("w") as log:
        server = stack.enter_context(subprocess.Popen(line, stderr=log))
    stack.callback(server.terminate)
    said = Path("serve.log").read_text
    eventually(lambda: server.poll() is not None or "Serving version" in said(), 300)
    assert server.poll() is None, said()


def run(words, port, stack):
    if words[0] == "curl":
        line = [*words, "--fail", "--noproxy", "*"]
    else:
        name, line = subcommand(words)[0].name, [sys.executable, "-m", *words]
        if name in ("run", "fit", "evaluate"):
            return in_process(words)
        if name == "serve":
            return serve([*line, "--port", port], stack)
        if name in ("rank", "recommend"):
            line += ["--server", f"127.0.0.1:{port}"]
    result = subprocess.run(line, capture_output=True, text=True)
    assert result.returncode == 0, f"{words}: {result.stderr}"
    return None


@pytest.mark.scale
@pytest.mark.parametrize("page", [page for page in PAGES if any(runnable(page))])
def test_a_pages_examples_run(page, files, trained, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    if page not in UNTRAINED:
        shutil.copytree(trained, "my-model")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ports = {"8500": str(taken.getsockname()[1]), "8501": str(free_port())}

    def on_free_ports(text):
        return re.sub(r"\b850[01]\b", lambda port: ports[port[0]], text)

    with ExitStack() as stack:
        for language, step in runnable(page):
            if language == "python":
                exec(compile(on_free_ports(step), page, "exec"), {"__name__": "__main__"})
            elif step == FIRST_RUN.split():
                shutil.copytree(trained, "my-model")
            elif step != ACTIVATE.split():
                run(list(map(on_free_ports, step)), ports["8500"], stack)
