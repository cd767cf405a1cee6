import shutil
import subprocess
import sys
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]


def test_a_dry_run_only_prints_the_chroots_command(tmp_path):
    """The copy lacks the script, so make would fail if it ran the line."""
    shutil.copy(REPOSITORY / "Makefile", tmp_path)
    shutil.copytree(REPOSITORY / "constraints", tmp_path / "constraints")
    line = ["make", "-n", "test", "STACK=1.21", "OLD_GLIBC=yes", f"PYTHON={sys.executable}"]
    printed = subprocess.check_output(line, cwd=tmp_path, text=True)
    assert "tests/in_debian_13.sh" in printed and "make test PYTHON=" in printed
