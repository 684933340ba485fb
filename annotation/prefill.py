"""Find mentions and pre-link them. Whatever a reviewer has read is left alone."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sqlalchemy import insert, select, update
from sqlalchemy.orm import Session

from annotation.detectors import Detector
from annotation.detectors.spans import longest_first, phrases, without
from annotation.feedback import Feedback
from db.corpus.catalogue import Catalogue
from db.corpus.models import CandidatesRow, LabelRow, MentionRow, RevisionRow, ThreadRow
from db.corpus.reading import Caps, post_record, thread_record
from db.corpus.splitting import assign_splits
from db.corpus.store import candidates_row, digest, mention_row, now, upsert
from db.links import Link, Ranker
from db.progress import progress
from db.records import Mention, Span, Thread, mentions_of

# Grey hints at missed mentions cost a glance each, so a post gets only a few.
MAX_HINTS_PER_POST = 3

# By thread, post and span.
Links = dict[tuple[str, str, int, int], Link]


class Model(NamedTuple):
    ranker: Ranker
    identity: str


@dataclass
class _Work:
    """One thread. `open` tells which of its current revisions are to be pre-linked."""

    row: ThreadRow
    method: str
    signature: str
    feedback: Feedback
    revisions: list[RevisionRow]
    open: list[bool]
    hints: list[list[Span]] = field(default_factory=list)


def _given_spans(revision: RevisionRow) -> list[Span]:
    """The spans that came with the text: authors' links and an imported dataset's mentions."""
    labels = (
        (m, m.label_from("imported") or m.label_from("author-link")) for m in revision.mentions
    )
    return [mention.span for mention, label in labels if label and label.state != "rejected"]


class Prefiller:
    """Dev and test threads always get `dictionary`, so that no model shapes its own test."""

    def __init__(
        self,
        catalogue: Catalogue,
        detector: Detector,
        dictionary: Ranker,
        *,
        model: Model | None = None,
        hinter: Detector | None = None,
        learn: bool = True,
        caps: Caps,
    ) -> None:
        self.catalogue, self.corpus, self.caps = catalogue, catalogue.corpus, caps
        self.detector, self.hinter = detector, hinter
        self.dictionary, self.model = dictionary, model
        self.feedback = Feedback.collect(catalogue) if learn else Feedback()
        self.plain = digest(detector.identity, catalogue.kb.info() if catalogue.kb else None)
        learned = self.feedback.identity
        self.method = "model" if model else "learned" if learned else "dictionary"
        self.informed = (
            digest(self.plain, learned, model and model.identity)
            if model or learned
            else self.plain
        )
        self.counts: Counter[str] = Counter()

    def run(self) -> Counter[str]:
        ids = self.corpus.ids(select(ThreadRow.id))
        assign_splits(self.corpus, ids)
        self.catalogue.pin_labels()
        with progress("Pre-linking", len(ids)) as advance:
            for threads in self.corpus.threads(ids, candidates=True, aux=True):
                if works := [work for work in map(self._plan, threads) if any(work.open)]:
                    self._prefill(works)
                advance(len(threads))
        return self.counts

    def _plan(self, thread: ThreadRow) -> _Work:
        revisions = [post.revision for post in thread.posts]
        work = _Work(thread, "dictionary", self.plain, Feedback(), revisions, open=[])
        if thread.split == "train":
            work.method, work.signature, work.feedback = self.method, self.informed, self.feedback
        read = self.catalogue.judge(thread).readings
        work.open = [
            each.prefilled != work.signature and not read[each.id] for each in work.revisions
        ]
        self.counts["threads"] += any(work.open)
        self.counts["posts_left_alone"] += work.open.count(False)
        return work

    def _prefill(self, works: Sequence[_Work]) -> None:
        texts = [without(r.text, r.code) for work in works for r in work.revisions]
        hinted = self.hinter.find(texts) if self.hinter else [[] for _ in texts]
        found = iter(zip(texts, self.detector.find(texts), hinted, strict=True))
        records = [self._record(work, [next(found) for _ in work.revisions]) for work in works]
        titles = (each.entity for mention in mentions_of(records) for each in mention.candidates)
        entities = self.catalogue.entities(titles)
        links: Links = {}
        for uses_model in (False, True):
            ranker = self.model.ranker if self.model and uses_model else self.dictionary
            chosen = [
                r
                for r, work in zip(records, works, strict=True)
                if (work.method == "model") == uses_model
            ]
            links |= {
                (each.thread, each.post, each.start, each.end): each
                for each in ranker.rank(chosen, entities)
            }
        self._write(works, records, links)

    def _write(self, works: Sequence[_Work], records: Sequence[Thread], links: Links) -> None:
        loaded = {each.id: each.prefilled for work in works for each in work.revisions}
        query = select(RevisionRow.id, RevisionRow.prefilled).where(RevisionRow.id.in_(loaded))
        with self.corpus.writing() as session:
            # Another machine may have pre-linked these since they were read.
            unchanged = {key for key, mark in session.execute(query) if mark == loaded[key]}
            changes = _Changes(self.counts)
            for work, record in zip(works, records, strict=True):
                pairs = zip(work.open, work.revisions, strict=True)
                work.open = [is_open and each.id in unchanged for is_open, each in pairs]
                changes.add_thread(work, record, links)
            changes.write(session)

    def _record(self, work: _Work, found: Sequence[tuple[str, list[Span], list[Span]]]) -> Thread:
        """Settle a thread's spans and give each its candidates."""
        spans = [
            self._spans(work, each, text, own)
            for each, (text, own, _) in zip(work.revisions, found, strict=True)
        ]
        names = {text[a:b] for (text, *_), own in zip(found, spans, strict=True) for a, b in own}
        work.hints = [
            self._hints(work, text, hinted, taken=own, names=names)
            for (text, _, hinted), own in zip(found, spans, strict=True)
        ]
        spans = [sorted(own + hints) for own, hints in zip(spans, work.hints, strict=True)]
        candidates = self.catalogue.candidates(work.revisions, spans)
        posts = []
        for post, revision, own, lists in zip(
            work.row.posts, work.revisions, spans, candidates, strict=True
        ):
            mentions = [
                Mention(
                    start, end, candidates=work.feedback.extend(revision.text[start:end], listed)
                )
                for (start, end), listed in zip(own, lists, strict=True)
            ]
            posts.append(post_record(work.row, post, revision.text, mentions, self.caps))
        return thread_record(work.row, posts, self.caps)

    def _hints(
        self, work: _Work, text: str, hinted: list[Span], *, taken: list[Span], names: set[str]
    ) -> list[Span]:
        """Choose the likely missed mentions. Those that repeat a name of the thread come first."""
        if not self.hinter:
            return []
        repeats = [(a, b) for (a, b), _ in phrases(text) if text[a:b] in names]
        likely = [(a, b) for a, b in repeats + hinted if not work.feedback.rejects(text[a:b])]
        free = longest_first(likely, taken)
        return sorted(free, key=lambda span: span not in repeats)[:MAX_HINTS_PER_POST]

    def _spans(
        self, work: _Work, revision: RevisionRow, text: str, detected: list[Span]
    ) -> list[Span]:
        given = _given_spans(revision)
        if revision.complete or self.detector.identity == "none":
            return given
        dismissed = [m.span for m in revision.mentions if m.label_from("imported")]
        wanted = [span for span in detected if not work.feedback.rejects(text[span[0] : span[1]])]
        self.counts["names_that_reviewers_reject"] += len(detected) - len(wanted)
        return given + longest_first(wanted + work.feedback.find(text), given + dismissed)


class _Changes:
    """The rows that one batch writes. A pre-link that is the same as before is not added again."""

    def __init__(self, counts: Counter[str]) -> None:
        self.counts = counts
        self.mentions: list[dict[str, Any]] = []
        self.candidates: list[dict[str, Any]] = []
        self.labels: list[dict[str, Any]] = []
        self.withdrawn: list[dict[str, Any]] = []
        self.revisions: list[dict[str, Any]] = []

    def add_thread(self, work: _Work, record: Thread, links: Links) -> None:
        for post, revision, hints, is_open in zip(
            record.posts, work.revisions, work.hints, work.open, strict=True
        ):
            if not is_open:
                continue
            before = {m.span: row for m in revision.mentions if (row := m.label_from("prefill"))}
            for mention in post.mentions:
                link = links[record.id, post.id, mention.start, mention.end]
                label = self._add_mention(revision, mention, link, is_hint=mention.span in hints)
                label["method"] = work.method
                old = before.get(mention.span)
                if old and all(getattr(old, name) == value for name, value in label.items()):
                    del before[mention.span]
                else:
                    self.labels.append(label | {"source": "prefill", "created_at": now()})
            self.withdrawn += [{"id": row.id, "withdrawn": True} for row in before.values()]
            self.revisions.append({"id": revision.id, "prefilled": work.signature})

    def _add_mention(
        self, revision: RevisionRow, mention: Mention, link: Link, *, is_hint: bool
    ) -> dict[str, Any]:
        row = mention_row(revision.id, mention.span)
        order = {each.entity: rank for rank, each in enumerate(link.candidates)}
        ranked = sorted(mention.candidates, key=lambda each: order.get(each.entity, len(order)))
        self.mentions.append(row)
        self.candidates.append(candidates_row(row["id"], "prefill", ranked))
        self.counts["hints" if is_hint else "mentions"] += 1
        self.counts["mentions_without_candidates"] += not (is_hint or ranked)
        # Rejecting a link is quicker than searching for one, so even a weak guess is shown.
        best = None if is_hint else link.best
        return {
            "mention_id": row["id"],
            "state": "rejected" if is_hint else "linked" if best else "nil",
            "entity": best,
            "confidence": round(link.candidates[0].probability, 3) if best else None,
        }

    def write(self, session: Session) -> None:
        upsert(session, MentionRow, self.mentions)
        upsert(session, CandidatesRow, self.candidates, update=["ranked"])
        if self.labels:
            session.connection().execute(insert(LabelRow), self.labels)
        for model, rows in ((LabelRow, self.withdrawn), (RevisionRow, self.revisions)):
            if rows:
                session.execute(update(model), rows)
