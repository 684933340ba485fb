"""Workers in other processes."""

import os
import time

import pytest

from db.errors import NewerFormatError, ResourceError
from db.io import workers


@pytest.mark.slow
def test_a_worker_that_replaces_a_grown_one_gets_its_settings(monkeypatch):
    monkeypatch.setitem(workers._ENVIRONMENT, "LOKY_MAX_MEMORY_LEAK_SIZE", "1e6")
    kept = []

    def grow(piece):
        kept.append(os.urandom(2**23))
        time.sleep(0.6)
        return os.getpid(), os.environ["OWN"]

    with pytest.warns(UserWarning):
        results = list(workers.on_workers(lambda: grow, range(6), [{"OWN": "yes"}]))
    assert len({pid for pid, _ in results}) > 1 and {own for _, own in results} == {"yes"}


def test_a_killed_worker_gives_a_message():
    with pytest.raises(ResourceError, match="want of memory"):
        list(workers.on_workers(lambda: os._exit, [1], [{}]))


def test_a_worker_passes_its_error_on_whole():
    def refuse(folder):
        raise NewerFormatError(folder, 9)

    with pytest.raises(NewerFormatError, match=r"^model was written by a newer qbuild \(format 9"):
        list(workers.on_workers(lambda: refuse, ["model"], [{}]))
