"""A real PostgreSQL server, on a socket in a temporary folder."""

import itertools
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest


@contextmanager
def postgres_server():
    """Give a function that makes an empty database and returns its URL."""
    found = [
        *Path("/usr/lib/postgresql").glob("*/bin/initdb"),
        *filter(None, [shutil.which("initdb")]),
    ]
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "PostgreSQL's server is not installed"
        )
    # The server refuses to run as root.
    user = "postgres" if os.geteuid() == 0 else None
    numbers = itertools.count()
    with tempfile.TemporaryDirectory() as folder:

        def run(program, *arguments):
            command = [Path(found[0]).resolve().with_name(program), *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        def new_database():
            name = f"corpus{next(numbers)}"
            run("createdb", "-h", folder, "-U", "qbuild", name)
            return f"postgresql://qbuild@/{name}?host={folder}"

        if user:
            shutil.chown(folder, user)
        run(
            "initdb",
            "-D",
            "data",
            "-U",
            "qbuild",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--locale=C",
            "--no-sync",
        )
        run("pg_ctl", "-D", "data", "-l", "log", "-o", f"-k {folder} -h '' -F", "start")
        try:
            yield new_database
        finally:
            run("pg_ctl", "-D", "data", "-m", "immediate", "stop")
