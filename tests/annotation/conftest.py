import pytest

import quorael_builder as qb
from tests.support.screens import OwnScreen, log_in
from tests.support.threads import write_rows


@pytest.fixture
def pushing(workspace, kb_file, label_studio, tmp_path):
    """Push one thread, whose posts are texts or rows."""

    def push(*posts, entities=(), **options):
        fields = [{"text": post} if isinstance(post, str) else post for post in posts]
        rows = [{"thread": 1, "topics": ["careers"], **post} for post in fields]
        qb.crawl(workspace, write_rows(tmp_path / "forum.jsonl", rows))
        workspace.kb_path.write_bytes(kb_file.read_bytes())
        if entities:
            qb.import_entities(workspace, write_rows(tmp_path / "own.jsonl", entities))
        qb.prefill(workspace, detector="dictionary")
        return qb.push(workspace, **options)

    return push


@pytest.fixture
def opening(label_studio, page):
    """Open a project's queue on qbuild's own screen. An error in the add-on fails the test."""
    errors = []

    def start(pushed):
        screen = OwnScreen(page, label_studio, pushed)
        screen.guidelines = screen.start()
        return screen

    (label_studio.workspace.path / "label-studio" / "found.json").unlink(missing_ok=True)
    page.on("pageerror", errors.append)
    log_in(page, label_studio)
    yield start
    assert [error.stack for error in errors if "/qbuild/" in (error.stack or "")] == []
