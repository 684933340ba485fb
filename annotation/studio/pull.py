"""Bring annotations back as labels, from a server or from its JSON export."""

from collections.abc import Iterable, Mapping
from datetime import timedelta
from pathlib import Path

import msgspec

from annotation.outcomes import Pulled
from annotation.studio.answers import Answer
from annotation.studio.client import Studio
from annotation.studio.remote import Annotation, RemoteTask
from db.common.batches import batched
from db.common.digests import digest
from db.common.errors import BadInputError, MissingStepError
from db.common.files import parse_json, read_text
from db.common.progress import progress
from db.common.records import LabelSource
from db.common.times import as_utc
from db.corpus.layout import Place
from db.corpus.state import PULLED_UNTIL, REVIEWER_NAMES
from db.corpus.stored_threads import Label, Review, Task
from db.corpus.tasks import shown_texts, store_reviews, tasks_by_key
from db.corpus.with_kb import Stores

# An annotation is stamped a moment before it is committed, so each pull looks back this far.
LOOK_BACK = timedelta(seconds=30)
# The server applies this list to the annotations inside each task too.
_FIELDS = ",".join(["annotations", *Annotation.__struct_fields__])


def _content(annotation: Annotation) -> str:
    return digest(msgspec.json.encode(annotation.result, order="sorted"))


def _user_id(annotation: Annotation) -> object:
    user = annotation.updated_by or annotation.completed_by
    return user.get("id") if isinstance(user, dict) else user


class Puller:
    def __init__(self, stores: Stores) -> None:
        self.stores, self.corpus = stores, stores.corpus
        self.pulled = Pulled()
        self.names = REVIEWER_NAMES.read(self.corpus) or {}

    def pull_server(self, studio: Studio, *, full: bool = False) -> Pulled:
        if not (projects := studio.find_projects(self.corpus)):
            raise MissingStepError(
                f"{studio.url} has no project for this corpus. Run `qbuild review push` first."
            )
        self.names = studio.reviewer_names()
        REVIEWER_NAMES.write(self.corpus, self.names)
        for project in projects:
            cursor = PULLED_UNTIL.of(f"{studio.url} {project}")
            started = studio.server_time - LOOK_BACK
            since = None if full else cursor.read(self.corpus)
            self._pull(studio.tasks(project, _FIELDS, since=since), studio.url)
            cursor.write(self.corpus, as_utc(started).isoformat(timespec="microseconds") + "Z")
        return self.pulled

    def pull_file(self, path: Path) -> Pulled:
        content = parse_json(read_text(path), path)
        try:
            tasks = msgspec.convert(content, list[RemoteTask], strict=False)
        except msgspec.ValidationError as error:
            raise BadInputError(
                f"{path} is not Label Studio's JSON export ({error}). Export as JSON."
            ) from None
        if not tasks_by_key(self.corpus, [task.key for task in tasks[:1000]]):
            raise BadInputError(
                f"{path} holds no task that was pushed from this corpus. Export this corpus's "
                "project, in the format JSON and not JSON-MIN."
            )
        self._pull(tasks)
        return self.pulled

    def _skip(self, reason: str, count: int = 1) -> None:
        if count:
            self.pulled.skipped[reason] = self.pulled.skipped.get(reason, 0) + count

    def _pull(self, tasks: Iterable[RemoteTask], server_url: str = "") -> None:
        with progress("Reading annotations", None) as advance:
            for batch in batched(tasks, 100):
                ours = tasks_by_key(self.corpus, [remote.key for remote in batch])
                texts, withdrawn = shown_texts(self.corpus, ours.values()), []
                added: list[tuple[Task, Review, dict[Place, Label]]] = []
                for remote in batch:
                    if not (task := ours.get(remote.key)):
                        self._skip("tasks that are not from this corpus")
                        continue
                    new, gone = self._changes(task, remote)
                    url = f"{server_url}/projects/{remote.project or 0}/data?task={remote.id}"
                    read = {name: self._read(task, name, new[name], texts, url) for name in new}
                    added += filter(None, read.values())
                    # An edit that cannot be read leaves the version before it standing.
                    withdrawn += [review for review in gone if read.get(review.annotation, True)]
                store_reviews(self.corpus, added, withdrawn)
                self.pulled.withdrawn += len(withdrawn)
                advance(len(batch))

    def _changes(
        self, task: Task, remote: RemoteTask
    ) -> tuple[dict[str, Annotation], list[Review]]:
        """Find the annotations that are new or edited, and the reviews that no longer stand."""
        origin = f"{remote.id}@{as_utc(remote.created_at):%Y%m%d%H%M%S}/"
        known = [review for review in task.reviews if review.annotation.startswith(origin)]
        annotations = sorted(remote.annotations, key=lambda annotation: annotation.updated_at)
        submitted = {f"{origin}{one.id}": one for one in annotations if not one.was_cancelled}
        self._skip("skips", len(annotations) - len(submitted))
        # An old export file must not undo what a later pull brought.
        as_of = as_utc(max([remote.updated_at, *(saved.updated_at for saved in annotations)]))
        gone = [r for r in known if r.annotation not in submitted and r.submitted_at <= as_of]
        new = {}
        for name, annotation in submitted.items():
            versions = [review for review in known if review.annotation == name]
            is_old = any(old.submitted_at >= as_utc(annotation.updated_at) for old in versions)
            # Whoever updates another's annotation adds an opinion, and takes none away.
            who = self._reviewer(annotation)
            own = [r for r in versions if r.reviewer in (who, f"user-{_user_id(annotation)}")]
            is_same = any(r.digest == _content(annotation) and not r.withdrawn for r in own)
            if not is_old and not is_same:
                gone += own
                new[name] = annotation
        return new, [review for review in gone if not review.withdrawn]

    def _reviewer(self, annotation: Annotation) -> str:
        """Name who last saved it."""
        user, author = _user_id(annotation), annotation.completed_by
        if isinstance(author, dict) and author.get("id") == user and author.get("email"):
            return str(author["email"])
        return self.names.get(str(user), f"user-{user}")

    def _read(
        self, task: Task, name: str, annotation: Annotation, texts: Mapping[str, str], url: str
    ) -> tuple[Task, Review, dict[Place, Label]] | None:
        decides_all = task.kind != "review"
        try:
            answer = Answer(annotation, task.layout, texts, self.stores, decides_all=decides_all)
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
            self._skip("malformed annotations")
            self.pulled.problems.append(
                f"{url} the annotation is malformed; open it, and submit it again"
            )
            return None
        problems = [f"{url} {problem}" for problem in dict.fromkeys(answer.problems)]
        who, when = self._reviewer(annotation), as_utc(annotation.updated_at)
        review = Review(name, _content(annotation), who, when, annotation.lead_time, problems)
        source: LabelSource = "adjudication" if decides_all else "review"
        labels = {
            place: self.stores.pinned(Label(source, *opinion, typed=answer.typed.get(place)))
            for place, opinion in answer.opinions.items()
        }
        self.pulled.reviews += 1
        self.pulled.labels += len(labels)
        self.pulled.problems += problems
        return task, review, labels
