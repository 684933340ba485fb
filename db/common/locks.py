"""Keep two commands from writing one file at once."""

from contextlib import AbstractContextManager
from pathlib import Path

from filelock import FileLock, Timeout

from db.common.errors import ResourceError


def sole_writer(path: Path, lock: Path) -> AbstractContextManager[object]:
    """Hold `lock` until the `with` block ends. The system frees it after a kill."""
    try:
        return FileLock(lock).acquire(timeout=1)
    except Timeout:
        raise ResourceError(
            f"Another qbuild command is writing {path}. Wait until it ends."
        ) from None
