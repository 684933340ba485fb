"""Make the server hold every queued task exactly once, with current pre-links."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from annotation.outcomes import Pushed
from annotation.review.layouts import OWN_SIZE, PLAIN_SIZE, SLOTS, proposals_for, proposals_within
from annotation.review.queue import prelink_method
from annotation.studio.client import Studio
from annotation.studio.remote import RemoteTask
from annotation.studio.removing import remove_forgotten_tasks
from annotation.studio.screen.content import TaskContent
from annotation.studio.screen.plain import PlainLists
from annotation.studio.screen.project import MODEL_VERSION
from db.common.batches import read_ahead
from db.common.digests import digest
from db.common.entity_cards import Card, card_of
from db.common.progress import progress
from db.corpus.layout import Layout
from db.corpus.state import ROUND, UNSENT_BATCH
from db.corpus.stored_threads import StoredThread, Task, TaskKind
from db.corpus.tasks import store_tasks, tasks_of_kind
from db.corpus.with_kb import Stores

_LISTED = "total_annotations,cancelled_annotations,total_predictions"


class OutgoingTask(NamedTuple):
    """A task as it is `stored`, the `layout` that it would have today, and the JSON to send."""

    thread: StoredThread
    stored: Task
    layout: Layout
    task: dict[str, Any]


def _current_layout(stores: Stores, thread: StoredThread, task: Task, latest_round: int) -> Layout:
    if task.kind != "review":
        return task.layout
    resolver, segments = stores.resolver(thread), task.layout.segments
    shown = {segment.revision for segment in segments}
    proposals = {
        key: proposals_for(resolver, revision, blind=task.blind)
        for key, revision in thread.revisions.items()
        if key in shown
    }
    if (current := proposals_within(segments, proposals)) == task.layout.proposals:
        return task.layout
    return Layout(segments, current, round=latest_round)


def _task(
    key: str, content: TaskContent, cards: Mapping[str, Card], is_plain: bool
) -> dict[str, Any]:
    lists = PlainLists(content, cards)
    data = content.listing() | {
        "key": key,
        "thread": content.thread.id,
        "text": content.plain_text,
        "m": lists.slots() if is_plain else [],
        "palette": lists.palette() if is_plain else lists.fixed(),
        "screen": None if is_plain else msgspec.to_builtins(content.for_own_screen(cards)),
    }
    regions = content.regions(SLOTS if is_plain else 0)
    return {
        "data": data,
        "predictions": [{"model_version": MODEL_VERSION, "result": regions}],
        "meta": {"key": key, "shown": digest(msgspec.json.encode([data, regions]).decode())},
    }


def build_tasks(
    stores: Stores, threads: Sequence[StoredThread], keys: set[str], *, is_plain: bool = False
) -> Iterator[OutgoingTask]:
    """Build those of the threads' tasks that are in `keys`, as they would be sent today."""
    latest_round = ROUND.read(stores.corpus) or 0
    queued = [(thread, task) for thread in threads for task in thread.tasks if task.key in keys]
    contents = [
        TaskContent(thread, _current_layout(stores, thread, task, latest_round))
        for thread, task in queued
    ]
    entities = stores.entities(title for content in contents for title in content.titles)
    for title, short in (stores.kb.short_descriptions(entities) if stores.kb else {}).items():
        entities[title].description = f"{short}. {entities[title].description}"
    cards = {title: card_of(entity, stores.language) for title, entity in entities.items()}
    for (thread, stored), content in zip(queued, contents, strict=True):
        yield OutgoingTask(
            thread, stored, content.layout, _task(stored.key, content, cards, is_plain)
        )


class Pusher:
    """A project that it makes has `name` in its title."""

    def __init__(
        self, stores: Stores, studio: Studio, *, name: str, guidelines: str, is_plain: bool
    ) -> None:
        self.stores, self.corpus, self.studio = stores, stores.corpus, studio
        # This first request also shows that the server is there, before anything is queued.
        studio.find_projects(self.corpus)
        self.name, self.guidelines = name, guidelines
        self.is_plain = is_plain or not studio.has_addon()
        self.task_size = PLAIN_SIZE if self.is_plain else OWN_SIZE
        self.pushed = Pushed()

    def run(self, kind: TaskKind, queue: Callable[[], int]) -> Pushed:
        """Let `queue` add tasks, and send whatever the project of this kind lacks."""
        remove_forgotten_tasks(self.stores, self.studio)
        self.pushed.queued = queue()
        is_review = kind == "review"
        kinds: list[TaskKind] = ["review", "follow-up"] if is_review else [kind]
        if queued := tasks_of_kind(self.corpus, *kinds):
            self.project = self.studio.ensure_project(self.corpus, kind, self.name, self.guidelines)
            self.pushed.url = f"{self.studio.url}/projects/{self.project}/data"
            self._synchronise(queued)
        if is_review:
            UNSENT_BATCH.write(self.corpus, None)
        return self.pushed

    def _synchronise(self, queued: Sequence[Task]) -> None:
        remote = self._list_without_doubles()
        touched = {key for key, task in remote.items() if task.is_touched}
        waiting = [
            stored for stored in queued if not stored.standing_reviews and stored.key not in touched
        ]
        keys = {stored.key for stored in waiting}
        thread_ids = list(dict.fromkeys(stored.thread_id for stored in waiting))
        batches = (
            list(build_tasks(self.stores, threads, keys, is_plain=self.is_plain))
            for threads in self.corpus.thread_batches(thread_ids)
        )
        with progress("Sending tasks", len(keys)) as advance:
            for outgoing in read_ahead(batches):
                self._send(outgoing, remote)
                advance(len(outgoing))
        if self.pushed.sent:
            # The server may have finished a killed push's import only after our first look.
            remote = self._list_without_doubles()
        for stored in queued:
            task = remote.get(stored.key)
            if task and task.notes.get("reviewers", 1) != stored.reviewers:
                self.studio.set_reviewers(self.studio.task(task.id), stored.reviewers)
        self.pushed.waiting = len(waiting)

    def _list_without_doubles(self) -> dict[str, RemoteTask]:
        copies = defaultdict(list)
        for task in self.studio.tasks(self.project, _LISTED):
            if task.key:
                copies[task.key].append(task)
        for tasks in (tasks for tasks in copies.values() if len(tasks) > 1):
            # The listing knows nothing of drafts.
            tasks[:] = sorted(
                (self.studio.task(task.id) for task in tasks), key=lambda t: not t.is_touched
            )
            for double in (task for task in tasks[1:] if not task.is_touched):
                self.studio.delete_task(double.id)
        return {key: tasks[0] for key, tasks in copies.items()}

    def _send(self, batch: Sequence[OutgoingTask], remote: dict[str, RemoteTask]) -> None:
        if new := [outgoing for outgoing in batch if outgoing.stored.key not in remote]:
            self._record(new)
            self.studio.import_tasks(self.project, [outgoing.task for outgoing in new])
            self.pushed.sent += len(new)
        for outgoing in batch:
            listed = remote.get(outgoing.stored.key)
            if not listed or not _is_stale(listed, outgoing.task):
                continue
            if not (task := self.studio.task(listed.id)).is_touched:
                self._record([outgoing])
                self.studio.rewrite_task(task, outgoing.task)
                self.pushed.refreshed += 1

    def _record(self, batch: Sequence[OutgoingTask]) -> None:
        """Keep what a task shows, by which its answers are read."""
        if changed := [new for new in batch if new.layout != new.stored.layout]:
            tasks = [replace(new.stored, layout=new.layout) for new in changed]
            threads = [replace(new.thread, prelinked=prelink_method(new.thread)) for new in changed]
            store_tasks(self.corpus, tasks, threads)


def _is_stale(listed: RemoteTask, task: dict[str, Any]) -> bool:
    return listed.notes.get("shown") != task["meta"]["shown"] or not listed.total_predictions
