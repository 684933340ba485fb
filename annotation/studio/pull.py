"""Bring annotations back as labels, from a server or from its JSON export."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from pathlib import Path

import msgspec
from sqlalchemy import insert, select, update
from sqlalchemy.orm import Session, selectinload

from annotation.studio.answers import Answer
from annotation.studio.client import Studio
from annotation.studio.push import project_marker
from annotation.studio.remote import Annotation, RemoteTask
from db.batches import batched
from db.corpus.catalogue import Catalogue
from db.corpus.layout import layout_of
from db.corpus.models import LabelRow, MentionRow, ReviewRow, RevisionRow, TaskRow
from db.corpus.store import as_utc, digest, mention_row, upsert
from db.errors import BadInputError, MissingStepError
from db.files import parse_json, read_text
from db.progress import progress

# An annotation is stamped a moment before it is committed, so each pull looks back this far.
LOOK_BACK = timedelta(seconds=30)
_NAMES = "reviewer names"
# The server applies this list to the annotations inside each task too.
_FIELDS = ",".join(["annotations", *Annotation.__struct_fields__])


class Puller:
    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue, self.corpus = catalogue, catalogue.corpus
        self.counts = Counter(reviews=0, labels=0, withdrawn=0)
        self.skipped: Counter[str] = Counter()
        self.problems: list[str] = []
        self.names: Mapping[str, str] = self.corpus.recall(_NAMES) or {}

    def pull_server(self, studio: Studio, *, full: bool = False) -> None:
        projects = [
            project
            for kind in ("review", "adjudication")
            for project in studio.find_projects(project_marker(self.corpus, kind))
        ]
        if not projects:
            raise MissingStepError(
                f"{studio.url} has no project for this corpus. Run `qbuild review push` first."
            )
        self.names = studio.reviewer_names()
        self.corpus.remember(_NAMES, self.names)
        for project in projects:
            cursor, started = f"pulled {studio.url} {project}", studio.server_time - LOOK_BACK
            since = None if full else self.corpus.recall(cursor)
            self._pull(studio.tasks(project, _FIELDS, since=since), studio.task_url)
            self.corpus.remember(cursor, as_utc(started).isoformat(timespec="microseconds") + "Z")

    def pull_file(self, path: Path) -> None:
        try:
            tasks = msgspec.convert(
                parse_json(read_text(path), path), list[RemoteTask], strict=False
            )
        except msgspec.ValidationError as error:
            raise BadInputError(
                f"{path} is not Label Studio's JSON export ({error}). Export as JSON."
            ) from None
        if not self.corpus.ids(
            select(TaskRow.key).where(TaskRow.key.in_([t.key for t in tasks[:1000]]))
        ):
            raise BadInputError(
                f"{path} holds no task that was pushed from this corpus. Export this corpus's "
                "project, in the format JSON and not JSON-MIN."
            )
        self._pull(tasks, lambda project, task: f"/projects/{project}/data?task={task}")

    def _pull(self, tasks: Iterable[RemoteTask], link: Callable[[int, int], str]) -> None:
        with progress("Reading annotations", None) as advance:
            for batch in batched(tasks, 100):
                with self.corpus.writing() as session:
                    query = select(TaskRow).where(TaskRow.key.in_([task.key for task in batch]))
                    rows = {
                        row.key: row
                        for row in session.scalars(query.options(selectinload(TaskRow.reviews)))
                    }
                    for task in batch:
                        if task.key in rows:
                            self._pull_task(
                                session, rows[task.key], task, link(task.project or 0, task.id)
                            )
                        else:
                            self.skipped["tasks that are not from this corpus"] += 1
                advance(len(batch))

    def _pull_task(self, session: Session, row: TaskRow, task: RemoteTask, url: str) -> None:
        """Make the standing reviews of one copy of a task equal its annotations."""
        origin = f"{task.id}@{as_utc(task.created_at):%Y%m%d%H%M%S}/"
        known = [review for review in row.reviews if review.annotation.startswith(origin)]
        submitted = {
            f"{origin}{each.id}": each for each in task.annotations if not each.was_cancelled
        }
        self.skipped.update("skips" for each in task.annotations if each.was_cancelled)
        # An old export file must not undo what a later pull brought.
        as_of = as_utc(max([task.updated_at, *(each.updated_at for each in task.annotations)]))
        gone = [r for r in known if r.annotation not in submitted and r.submitted_at <= as_of]
        for name, annotation in sorted(submitted.items(), key=lambda pair: pair[1].updated_at):
            versions = [review for review in known if review.annotation == name]
            content = digest(msgspec.json.encode(annotation.result, order="sorted"))
            is_old = any(
                review.submitted_at >= as_utc(annotation.updated_at) for review in versions
            )
            if not is_old and not any(r.digest == content and not r.withdrawn for r in versions):
                gone += versions
                review = ReviewRow(annotation=name, digest=content)
                self._add_review(session, row, review, annotation, url)
        self._withdraw(session, [review for review in gone if not review.withdrawn])

    def _withdraw(self, session: Session, reviews: Sequence[ReviewRow]) -> None:
        for review in reviews:
            review.withdrawn = True
            session.execute(
                update(LabelRow).where(LabelRow.review_id == review.id).values(withdrawn=True)
            )
        self.counts["withdrawn"] += len(reviews)

    def _reviewer(self, annotation: Annotation) -> str:
        user = annotation.completed_by
        if isinstance(user, dict):
            return str(
                user.get("email") or self.names.get(str(user.get("id"))) or f"user-{user.get('id')}"
            )
        return self.names.get(str(user), f"user-{user}")

    def _add_review(
        self, session: Session, row: TaskRow, review: ReviewRow, annotation: Annotation, url: str
    ) -> None:
        layout = layout_of(row)
        shown = select(RevisionRow.id, RevisionRow.text).where(
            RevisionRow.id.in_(s.revision for s in layout.segments)
        )
        texts = {revision: text for revision, text in session.execute(shown)}  # noqa: C416
        try:
            answer = Answer(
                annotation, layout, texts, self.catalogue, decides_all=row.kind == "adjudication"
            )
        except (KeyError, TypeError, ValueError, AttributeError):
            raise BadInputError(
                f"The annotation at {url} is malformed. Open it, and submit it again."
            ) from None
        review.reviewer, review.seconds = self._reviewer(annotation), annotation.lead_time
        review.submitted_at = as_utc(annotation.updated_at)
        review.problems = [f"{url} {problem}" for problem in dict.fromkeys(answer.problems)]
        row.reviews.append(review)
        session.flush()
        mentions = [mention_row(revision, (start, end)) for revision, start, end in answer.opinions]
        upsert(session, MentionRow, mentions)
        common = {"source": row.kind, "review_id": review.id, "created_at": review.submitted_at}
        labels = [
            {
                "mention_id": mention["id"],
                "page_id": self.catalogue.page_id(opinion.entity),
                **opinion._asdict(),
                **common,
            }
            for mention, opinion in zip(mentions, answer.opinions.values(), strict=True)
        ]
        if labels:
            session.connection().execute(insert(LabelRow), labels)
        self.counts.update(reviews=1, labels=len(labels))
        self.problems += review.problems
