"""Run Label Studio, and exchange tasks and answers with it."""

import os
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from db.common.errors import BadInputError, MissingStepError
from db.common.files import read_text
from quorael_builder.extras import needs
from quorael_builder.settings import overridden
from quorael_builder.workspace import (
    Location,
    Workspace,
    create_workspace,
    open_kb,
    opened,
    setting_path,
)

if TYPE_CHECKING:
    from annotation.review.quality import Quality
    from annotation.studio.client import Studio
    from db.corpus.stored_threads import TaskKind
    from db.corpus.with_kb import Stores

SERVER_FOLDER = "label-studio"
_MAX_GUIDELINES_BYTES = 2**20


@dataclass
class Server:
    """A running Label Studio. `wait` blocks until it stops."""

    url: str
    email: str
    password: str = field(repr=False)
    invitation: str = field(repr=False)
    wait: Callable[[], int] = field(repr=False)


class Pushed(Struct):
    """`queued` counts threads, or for adjudication mentions; the other numbers count tasks."""

    queued: int
    sent: int
    refreshed: int
    waiting: int
    url: str | None


class Pulled(Struct):
    """`withdrawn` counts the earlier reviews that were since edited or deleted."""

    reviews: int
    labels: int
    withdrawn: int
    skipped: dict[str, int]
    problems: list[str]


def connect_studio(workspace: Workspace) -> AbstractContextManager["Studio"]:
    """Connect to the server that the environment names, or else to that of `review serve`."""
    from annotation.studio.client import connect
    from annotation.studio.server import read_login

    url = os.environ.get("LABEL_STUDIO_URL") or workspace.settings.review.url
    if url and (key := os.environ.get("LABEL_STUDIO_API_KEY")):
        return connect(url, key)
    login = read_login(workspace.path / SERVER_FOLDER)
    # Our own token goes to our own server, and nowhere else.
    if login and (url or login.url).rstrip("/") == login.url:
        return connect(login.url, os.environ.get("LABEL_STUDIO_API_KEY") or login.token)
    if url:
        raise BadInputError(
            f"There is no token for {url}. Copy it from Account & Settings into "
            "LABEL_STUDIO_API_KEY."
        )
    raise MissingStepError(
        "No Label Studio is set up. Start one with `qbuild review serve`, or set "
        "LABEL_STUDIO_URL and LABEL_STUDIO_API_KEY."
    )


@contextmanager
def serve(
    workspace: Workspace, *, host: str | None = None, port: int | None = None
) -> Iterator[Server]:
    """Run Label Studio for the length of a `with` block. It is installed on first use."""
    with needs("review"):
        from annotation.studio.client import connect
        from annotation.studio.search_server import searching
        from annotation.studio.server import running

    settings = overridden(workspace.settings.review, host=host, port=port)
    create_workspace(workspace)
    folder, is_shared = workspace.path / SERVER_FOLDER, settings.host == "0.0.0.0"
    with (
        searching(workspace.kb_path, partial(open_kb, workspace)) as search,
        running(folder, host=settings.host, port=settings.port, search_url=search) as (
            login,
            process,
        ),
    ):
        url = f"http://{socket.gethostname()}:{settings.port}" if is_shared else login.url
        with connect(login.url, login.token) as studio:
            invitation = url + studio.invitation_path()
        yield Server(url, login.email, login.password, invitation, process.wait)


def send_tasks(
    workspace: Workspace, stores: "Stores", kind: "TaskKind", queue: Callable[[], int]
) -> Pushed:
    """Queue tasks once the server has answered, and send whatever it lacks."""
    from annotation.studio.push import Pusher, project_marker
    from annotation.studio.removing import remove_forgotten_tasks
    from db.corpus.tasks import has_tasks

    file = workspace.settings.review.guidelines
    guidelines = read_text(setting_path(workspace, file), _MAX_GUIDELINES_BYTES) if file else None
    marker = project_marker(stores.corpus, kind)
    with connect_studio(workspace) as studio:
        remove_forgotten_tasks(stores, studio)
        existing = studio.find_projects(marker)
        queued = queue()
        if not has_tasks(stores.corpus, kind):
            return Pushed(0, 0, 0, 0, None)
        project = studio.ensure_project(
            existing, marker, f"{kind.title()}: {workspace.path.resolve().name}", kind, guidelines
        )
        is_plain = workspace.settings.review.screen == "plain" or not studio.has_addon()
        counts = Pusher(stores, studio, project, kind, is_plain=is_plain).run()
        return Pushed(queued, url=studio.project_url(project), **counts)


@needs("review")
def push(
    workspace: Workspace,
    *,
    limit: int | None = None,
    order: str | None = None,
    overlap: float | None = None,
    blind: float | None = None,
    threads: Sequence[str] | None = None,
) -> Pushed:
    """Send the next threads for review, ask again about undecided mentions, and refresh the rest.

    `threads` limits the choice to those with these ids.
    """
    from annotation.review.follow_ups import queue_follow_ups
    from annotation.review.queue import Batch, queue_threads, require_prefilled
    from db.corpus.tasks import UNSENT_BATCH

    given = overridden(
        workspace.settings.review, limit=limit, order=order, overlap=overlap, blind=blind
    )
    batch = Batch(
        given.limit,
        given.order,
        given.overlap,
        given.blind,
        None if threads is None else frozenset(threads),
    )
    with opened(workspace, alone=True) as stores:
        require_prefilled(stores.corpus)
        queue_follow_ups(stores)
        pushed = send_tasks(workspace, stores, "review", lambda: queue_threads(stores, batch))
        stores.corpus.remember(UNSENT_BATCH, None)
    return pushed


@needs("review")
def pull(workspace: Workspace, *, file: Location | None = None, full: bool = False) -> Pulled:
    """Store new and changed annotations as labels, from the server or from its JSON export."""
    from annotation.studio.pull import Puller
    from annotation.studio.removing import remove_forgotten_tasks

    with opened(workspace, alone=True) as stores:
        puller = Puller(stores)
        if file:
            puller.pull_file(Path(file))
        else:
            with connect_studio(workspace) as studio:
                puller.pull_server(studio, full=full)
                remove_forgotten_tasks(stores, studio)
    return Pulled(**puller.counts, skipped=dict(puller.skipped), problems=puller.problems)


@needs("review")
def agreement(workspace: Workspace) -> "Quality":
    """Measure agreement, each reviewer's work and the pre-links, over what has been pulled."""
    from annotation.review.quality import review_quality

    with opened(workspace) as stores:
        quality = review_quality(stores, named=True)
    if not quality.reviewers:
        raise MissingStepError(
            "No reviews are stored yet. Review some threads, then run `qbuild review pull`."
        )
    return quality


@needs("review")
def adjudicate(workspace: Workspace) -> Pushed:
    """Send the mentions on which reviewers disagree to a second project."""
    from annotation.review.adjudication import queue_adjudication

    with opened(workspace, alone=True) as stores:
        return send_tasks(workspace, stores, "adjudication", lambda: queue_adjudication(stores))
