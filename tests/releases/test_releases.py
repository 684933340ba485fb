import json
import tarfile
from pathlib import Path

import pytest

from tests.releases.make import observe


def contains(now, then):
    """Later versions may add keys, and may change nothing else."""
    if isinstance(then, dict):
        return all(key in now and contains(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(contains, now, then))
    return now == then


@pytest.mark.parametrize(
    "archive", sorted(Path(__file__).parent.glob("*.tar.xz")), ids=lambda path: path.name
)
def test_what_a_release_stored_opens_whole(archive, tmp_path):
    with tarfile.open(archive) as packed:
        packed.extractall(tmp_path, filter="data")
    expected, found = json.loads((tmp_path / "expected.json").read_text()), observe(tmp_path)
    assert contains(found["facts"], expected["facts"])
    assert found["links"] == pytest.approx(expected["links"], abs=0.01)
