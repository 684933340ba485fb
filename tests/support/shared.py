"""Real data, read in place from a folder beside the checkout."""

import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DATA = ROOT.parent / "shared" / "data"
QBUILD = [sys.executable, "-m", "quorael_builder"]

needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the real data is not in ../shared/data")


def run_until(arguments, condition, *, linger=0.0):
    """Run qbuild, and kill -9 it once `condition` holds. Returns whether it was still running."""
    process = subprocess.Popen(
        [*QBUILD, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    while process.poll() is None and not condition():
        time.sleep(0.002)
    time.sleep(linger)
    if process.poll() is None:
        process.kill()
        process.wait()
        return True
    assert process.returncode == 0, process.stderr.read().decode()
    return False
