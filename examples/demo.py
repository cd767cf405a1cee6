"""Simulates a log, trains on it, serves the model, ranks over gRPC, and stops."""

import shlex
import subprocess
import sys
import tempfile
from importlib.util import find_spec

A2DCDR = [sys.executable, "-m", "a2dcdr"]


def shown(arguments: str) -> list[str]:
    print(f"\n$ a2dcdr {arguments}", flush=True)
    return [*A2DCDR, *shlex.split(arguments)]


def main(folder: str) -> None:
    train = "run" if find_spec("tfx") else "fit"  # TFX has no wheels for Linux on arm64.
    for arguments in [
        "simulate clicks.csv",
        f"{train} clicks.csv --root demo --item-features topic,price --context-features device",
    ]:
        subprocess.run(shown(arguments), cwd=folder, check=True)

    serve = shown("serve --root demo --port 0")
    with subprocess.Popen(serve, cwd=folder, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr
            announcement = server.stderr.readline().strip()
            print(announcement)
            if not announcement.startswith("Serving"):
                sys.exit(server.stderr.read())
            rank = (
                "rank --user u1 --domain product p1 p2 p3 p4 p5 p6 --context device=phone "
                f"--server {announcement.split()[-1]}"
            )
            subprocess.run(shown(rank), check=True)
        finally:
            server.terminate()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
