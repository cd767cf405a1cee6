"""A real S3 server on loopback, and several machines in one process."""

import os
import secrets
import shutil
import socket
import subprocess
import urllib.request
from contextlib import contextmanager

import pytest

from tests.servers import PLACES, eventually, free_port

BUCKET = "s3://models"


@contextmanager
def s3_server(folder):
    """Gives the environment that TensorFlow's and Beam's file systems need to reach `BUCKET`."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Use tests/on_loopback.sh."
    if not (program := shutil.which("minio", path=PLACES)):
        pytest.skip("Install conda-forge's minio-server into .venv/servers.")
    address, secret = f"127.0.0.1:{free_port()}", secrets.token_hex(16)
    (folder / "data" / BUCKET.removeprefix("s3://")).mkdir(parents=True)
    own = {
        "HOME": str(folder),
        "MINIO_ROOT_USER": "tester",
        "MINIO_ROOT_PASSWORD": secret,
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
        "MINIO_CALLHOME_ENABLE": "off",
    }
    line = [program, "server", "--quiet", "--address", address, folder / "data"]
    with subprocess.Popen(line, env=os.environ | own, stdout=subprocess.DEVNULL) as server:
        try:
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            eventually(
                lambda: direct.open(f"http://{address}/minio/health/cluster").close() is None
            )
            yield {
                "AWS_ACCESS_KEY_ID": "tester",
                "AWS_SECRET_ACCESS_KEY": secret,
                "AWS_REGION": "us-east-1",
                "AWS_DEFAULT_REGION": "us-east-1",
                "AWS_EC2_METADATA_DISABLED": "true",
                "AWS_ENDPOINT_URL": f"http://{address}",
                "no_proxy": "127.0.0.1",
            }
        finally:
            server.kill()


@contextmanager
def machine(folder):
    """Within the block, this process and its children have that machine's mirrors and copies."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder))
        patch.setenv("XDG_STATE_HOME", str(folder / "state"))
        yield
