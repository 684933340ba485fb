"""Make the server hold every queued task exactly once, with current pre-links."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import select, update

from annotation.layouts import proposals_for, proposals_within
from annotation.queue import prelink_method
from annotation.studio.client import Studio
from annotation.studio.remote import RemoteTask
from annotation.studio.screen import MODEL_VERSION, TaskContent, offered_titles
from db.batches import read_ahead
from db.corpus.catalogue import Catalogue
from db.corpus.layout import Layout, layout_of
from db.corpus.models import ReviewRow, TaskKind, TaskRow, ThreadRow
from db.corpus.store import Corpus, digest
from db.progress import progress

_LISTED = "total_annotations,cancelled_annotations,total_predictions"


class Built(NamedTuple):
    thread: ThreadRow
    row: TaskRow
    layout: Layout
    task: dict[str, Any]


def project_marker(corpus: Corpus, kind: TaskKind) -> str:
    return f"qbuild-{kind}-{corpus.secret('identity')}"


def has_tasks(corpus: Corpus, kind: TaskKind) -> bool:
    return bool(corpus.ids(select(TaskRow.key).where(TaskRow.kind == kind).limit(1)))


def _current_layout(catalogue: Catalogue, thread: ThreadRow, task: TaskRow) -> Layout:
    layout = layout_of(task)
    if task.kind == "review":
        judge = catalogue.judge(thread)
        shown = {segment.revision for segment in layout.segments}
        revisions = [each for post in thread.posts for each in post.revisions if each.id in shown]
        proposals = {each.id: proposals_for(judge, each, blind=task.blind) for each in revisions}
        layout.proposals = proposals_within(layout.segments, proposals)
    return layout


def build_tasks(
    catalogue: Catalogue, threads: Sequence[ThreadRow], keys: set[str]
) -> Iterator[Built]:
    """Build those of the threads' tasks that are in `keys`, as they would be sent today."""
    rows = [
        (t, row)
        for t in threads
        for row in sorted(t.tasks, key=lambda r: r.queue_position)
        if row.key in keys
    ]
    layouts = [_current_layout(catalogue, thread, row) for thread, row in rows]
    offers = [
        offered_titles(thread, layout) for (thread, _), layout in zip(rows, layouts, strict=True)
    ]
    entities = catalogue.entities(title for lists in offers for titles in lists for title in titles)
    for title, short in (catalogue.kb.short_descriptions(entities) if catalogue.kb else {}).items():
        entities[title].description = short
    for (thread, row), layout, titles in zip(rows, layouts, offers, strict=True):
        data, regions = TaskContent(thread, layout, entities, catalogue.language).build(
            row.key, titles
        )
        task = {
            "data": data,
            "predictions": [{"model_version": MODEL_VERSION, "result": regions}],
            "meta": {
                "key": row.key,
                "shown": digest(msgspec.json.encode([data, regions]).decode()),
            },
        }
        yield Built(thread, row, layout, task)


class Pusher:
    def __init__(self, catalogue: Catalogue, studio: Studio, project: int, kind: TaskKind) -> None:
        self.catalogue, self.corpus = catalogue, catalogue.corpus
        self.studio, self.project, self.kind = studio, project, kind
        self.counts = Counter(sent=0, refreshed=0)

    def run(self) -> Counter[str]:
        query = select(
            TaskRow.key,
            TaskRow.thread_id,
            TaskRow.reviewers,
            TaskRow.reviews.any(~ReviewRow.withdrawn).label("is_reviewed"),
        )
        with self.corpus.reading() as session:
            rows = session.execute(
                query.where(TaskRow.kind == self.kind).order_by(TaskRow.queue_position)
            ).all()
        remote = self._list_without_doubles()
        touched = {key for key, task in remote.items() if task.is_touched}
        waiting = [row for row in rows if not row.is_reviewed and row.key not in touched]
        keys = {row.key for row in waiting}
        thread_ids = list(dict.fromkeys(row.thread_id for row in waiting))
        batches = (
            list(build_tasks(self.catalogue, threads, keys))
            for threads in self.corpus.threads(thread_ids, candidates=True)
        )
        with progress("Sending tasks", len(keys)) as advance:
            for built in read_ahead(batches):
                self._send(built, remote)
                advance(len(built))
        if self.counts["sent"]:
            # The server may have finished a killed push's import only after our first look.
            remote = self._list_without_doubles()
        for row in rows:
            task = remote.get(row.key)
            if task and (task.meta or {}).get("reviewers", 1) != row.reviewers:
                self.studio.set_reviewers(self.studio.task(task.id), row.reviewers)
        self.counts["waiting"] = len(waiting)
        return self.counts

    def _list_without_doubles(self) -> dict[str, RemoteTask]:
        copies = defaultdict(list)
        for task in self.studio.tasks(self.project, _LISTED):
            if task.key:
                copies[task.key].append(task)
        for tasks in (each for each in copies.values() if len(each) > 1):
            # The listing knows nothing of drafts.
            tasks[:] = sorted(
                (self.studio.task(task.id) for task in tasks), key=lambda t: not t.is_touched
            )
            for double in (task for task in tasks[1:] if not task.is_touched):
                self.studio.delete_task(double.id)
        return {key: tasks[0] for key, tasks in copies.items()}

    def _send(self, built: Sequence[Built], remote: dict[str, RemoteTask]) -> None:
        new = [each for each in built if each.row.key not in remote]
        self._record(new)
        if new:
            self.studio.import_tasks(self.project, [each.task for each in new])
            self.counts["sent"] += len(new)
        for each in built:
            listed = remote.get(each.row.key)
            task = self.studio.task(listed.id) if listed and _is_stale(listed, each.task) else None
            if task and not task.is_touched:
                self._record([each])
                self.studio.rewrite_task(task, each.task)
                self.counts["refreshed"] += 1

    def _record(self, built: Sequence[Built]) -> None:
        """Keep what a task shows, by which its answers and its pre-links are judged."""
        if changed := [each for each in built if each.layout != layout_of(each.row)]:
            with self.corpus.writing() as session:
                layouts = [
                    {"key": c.row.key, "layout": msgspec.to_builtins(c.layout)} for c in changed
                ]
                session.execute(update(TaskRow), layouts)
                methods = [
                    {"id": c.thread.id, "prelinked": prelink_method(c.thread)} for c in changed
                ]
                session.execute(update(ThreadRow), methods)


def _is_stale(listed: RemoteTask, task: dict[str, Any]) -> bool:
    return (listed.meta or {}).get("shown") != task["meta"]["shown"] or not listed.total_predictions
