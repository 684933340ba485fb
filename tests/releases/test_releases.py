"""What a release stored opens whole."""

import json
import tarfile
from pathlib import Path

import pytest

import quorael_builder as qb
from tests.releases.observing import observe
from tests.support.reviews import submit
from tests.support.studio import corrected

HERE = Path(__file__).parent


def unpack(archive, folder):
    with tarfile.open(archive) as packed:
        packed.extractall(folder, filter="data")
    return json.loads((folder / "expected.json").read_text())


def differences(now, then, place=""):
    """Later versions may add keys, and may change nothing else."""
    if isinstance(then, dict):
        for key, value in then.items():
            yield from differences(now.get(key, "absent"), value, f"{place}.{key}")
    elif isinstance(then, list) and len(now) == len(then):
        for at, pair in enumerate(zip(now, then, strict=True)):
            yield from differences(*pair, f"{place}[{at}]")
    elif now != then:
        yield f"{place}: {now!r}, and was {then!r}"


def offered(value):
    """Every list of candidates, as titles. It is taken out, since lookups may improve."""
    if isinstance(value, dict):
        if "candidates" in value:
            value.pop("entities", None)
            yield {each["entity"] for each in value.pop("candidates")}
        value = [item for key, item in value.items() if key != "neighbours"]
    for item in value if isinstance(value, list) else ():
        yield from offered(item)


@pytest.mark.parametrize("archive", sorted(HERE.glob("*.tar.xz")), ids=lambda path: path.name)
@pytest.mark.slow
def test_what_a_release_stored_opens_whole(archive, tmp_path):
    expected = unpack(archive, tmp_path)
    found = observe(tmp_path, tmp_path / "again")
    for name in ("lookup", "own", "exported"):
        pairs = zip(offered(found["facts"][name]), offered(expected["facts"][name]), strict=True)
        assert [then - now for now, then in list(pairs) if not then <= now] == []
    # The advice may improve, and a thread that still waits for review has no draft to report.
    del expected["facts"]["status"]["next_step"]
    for thread in expected["facts"]["exported"]:
        if not any(post.get("complete") for post in thread["posts"]):
            thread.pop("chosen", None)
            thread.pop("prelinked", None)
    assert list(differences(found["facts"], expected["facts"])) == []
    assert expected["links"]
    # That release's models read a window round a mention, and now read its passage.
    tolerance = 0.005 if archive.name == "0.1.0.tar.xz" else 0.001
    assert found["links"] == pytest.approx(expected["links"], abs=tolerance)


@pytest.mark.parametrize("release", ["4c20ccb", "7a8e28c", "76126e9"])
def test_tasks_that_a_release_pushed_still_pull(release, tmp_path):
    unpack(HERE / f"{release}.tar.xz", tmp_path)
    workspace = qb.Workspace(tmp_path / "workspace")
    tasks = json.loads((tmp_path / "pushed.json").read_text())
    pulled = submit(workspace, "later", [(task, corrected(task)) for task in tasks])
    regions = sum(len(task["predictions"][0]["result"]) for task in tasks)
    assert regions > 4
    assert (pulled.reviews, pulled.labels, pulled.withdrawn) == (4, regions, 0)
    assert qb.agreement(workspace).reviewers["later"].share_changed == 0
