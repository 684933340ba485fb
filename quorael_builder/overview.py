"""Count what a workspace holds, and name the next step."""

from typing import Any

from msgspec import Struct

from db.kb.store import KnowledgeBase
from quorael_builder.extras import needs
from quorael_builder.workspace import Workspace, opened


class Status(Struct, kw_only=True):
    threads: int = 0
    answers: int = 0
    topics: int = 0
    users: int = 0
    mentions: int = 0
    threads_with_topic_questions: int = 0
    answers_with_history: int = 0
    threads_prefilled: int = 0
    threads_pushed: int = 0
    threads_reviewed: int = 0
    threads_partly_reviewed: int = 0
    threads_awaiting_second_review: int = 0
    disagreements: int = 0
    undecided: int = 0
    labels: dict[str, int] = {}
    sites: dict[str, int] = {}
    knowledge_base: dict[str, Any] | None = None
    renamed_pages: dict[str, str] = {}
    deleted_pages: list[str] = []
    next_step: str = ""


def _next_step(found: Status) -> str:
    if not found.threads:
        return "qbuild crawl SOURCE"
    if (
        found.knowledge_base is None
        and "imported" not in found.labels
        and not found.threads_prefilled
    ):
        return "qbuild kb build simplewiki"
    if found.threads_prefilled < found.threads and not found.threads_pushed:
        return "qbuild prefill"
    if not found.threads_pushed:
        return "qbuild review serve, and beside it: qbuild review push"
    if found.disagreements:
        return "qbuild review adjudicate"
    if found.undecided:
        return "qbuild review push, which asks again about the undecided mentions"
    return (
        "qbuild export dataset"
        if found.threads_reviewed or found.threads_partly_reviewed
        else "qbuild review pull, once some threads are reviewed"
    )


@needs("store")
def status(workspace: Workspace) -> Status:
    """Count what the workspace holds, and name the next step."""
    from db.corpus.counts import count_corpus, count_labels, count_unsettled
    from db.corpus.sites import count_by_site

    facts: dict[str, Any] = {}
    if workspace.kb_path.exists():
        with KnowledgeBase(workspace.kb_path) as kb:
            facts["knowledge_base"] = kb.info()
    if workspace.has_corpus:
        with opened(workspace) as stores:
            facts |= count_corpus(stores.corpus) | {"labels": count_labels(stores.corpus)}
            facts |= count_unsettled(stores)
            facts["sites"] = count_by_site(stores.corpus)
            facts["renamed_pages"], facts["deleted_pages"], _ = stores.moved_pages()
    found = Status(**facts)
    found.next_step = _next_step(found)
    return found
