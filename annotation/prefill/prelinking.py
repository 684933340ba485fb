"""Pre-link the corpus. Whatever a reviewer has read is left alone."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from annotation.prefill.feedback import CorrectedDetector, Feedback
from annotation.prefill.hints import add_hints
from db.common.records import Mention, Post, Rejection
from db.corpus.database import digest
from db.corpus.prelinks import Prelink, PrelinkedText
from db.corpus.reading import Caps, post_record, thread_record
from db.corpus.stored_threads import Label, StoredPost, StoredThread
from db.corpus.with_kb import Stores
from linker.detectors import NoDetector
from linker.pipeline import Detector, Pipeline, add_candidates
from linker.results import Link


@dataclass
class Method:
    """A way to pre-link. `signature` changes whenever it would give another result."""

    name: str
    signature: str
    pipeline: Pipeline
    hinter: Detector | None
    feedback: Feedback = field(default_factory=Feedback)

    def informed_by(self, feedback: Feedback) -> "Method":
        line = replace(self.pipeline, retrievers=[*self.pipeline.retrievers, feedback])
        if not isinstance(line.detector, NoDetector):
            line.detector = CorrectedDetector(line.detector, feedback)
        name = "model" if self.name == "model" else "learned"
        return Method(name, digest(self.signature, feedback.identity), line, self.hinter, feedback)


def _draft(thread: StoredThread, post: StoredPost, caps: Caps) -> Post:
    """The post with the spans that came with it: an author's links, or imported labels."""
    record, rejected = post_record(thread, post, post.revision, caps), []
    for mention in post.revision.mentions:
        label = mention.label_from("imported") or mention.label_from("author-link")
        if label and label.state == "rejected":
            rejected.append(Rejection(*mention.span))
        elif label:
            given = mention.candidates.get("imported", [])
            record.mentions.append(Mention(*mention.span, candidates=given))
    record.rejected, record.complete = rejected, post.revision.complete
    return record


class Prefiller:
    """Dev and test threads get the `plain` method, so that no review shapes its own test."""

    def __init__(self, stores: Stores, plain: Method, informed: Method, caps: Caps) -> None:
        self.stores, self.plain, self.informed, self.caps = stores, plain, informed, caps
        self.counts: Counter[str] = Counter()

    def prelink(self, thread_ids: Sequence[str]) -> tuple[list[PrelinkedText], Counter[str]]:
        """Work out and count some threads' pre-links. Nothing is written, so any process may."""
        self.counts, texts = Counter(), []
        for threads in self.stores.corpus.threads(thread_ids):
            texts += self._prelink([t for t in threads if t.split == "train"], self.informed)
            texts += self._prelink([t for t in threads if t.split != "train"], self.plain)
        if isinstance(detector := self.informed.pipeline.detector, CorrectedDetector):
            self.counts["names_that_reviewers_reject"], detector.dropped = detector.dropped, 0
        return texts, self.counts

    def _due(self, thread: StoredThread, method: Method) -> set[str]:
        """List the posts that nobody has read, and that were last pre-linked in another way."""
        readings = self.stores.resolver(thread).readings
        unread = [post for post in thread.posts if not readings[post.revision_id]]
        due = {post.id for post in unread if post.revision.prefilled != method.signature}
        self.counts.update(threads=bool(due), posts_left_alone=len(thread.posts) - len(due))
        return due

    def _prelink(self, threads: Sequence[StoredThread], method: Method) -> list[PrelinkedText]:
        due = {thread.id: self._due(thread, method) for thread in threads}
        threads = [thread for thread in threads if due[thread.id]]
        drafts = [
            thread_record(thread, [_draft(thread, p, self.caps) for p in thread.posts], self.caps)
            for thread in threads
        ]
        method.pipeline.find_spans([p for draft in drafts for p in draft.posts if not p.complete])
        links = {(e.thread, e.post, (e.start, e.end)): e for e in method.pipeline.link(drafts)}
        if method.hinter:
            for draft in drafts:
                add_hints(draft, method.hinter, method.feedback)
                add_candidates(draft, method.pipeline.retrievers)
        texts = []
        for thread, draft in zip(threads, drafts, strict=True):
            for stored, post in zip(thread.posts, draft.posts, strict=True):
                if post.id in due[thread.id]:
                    prelinks = [
                        self._label(m, links.get((draft.id, post.id, m.span)), method)
                        for m in post.mentions
                    ]
                    texts.append(PrelinkedText(stored.revision, method.signature, prelinks))
        return texts

    def _label(self, mention: Mention, link: Link | None, method: Method) -> Prelink:
        """A mention that was not linked is a hint."""
        label = Label("prefill", "nil" if link else "hint", method=method.name)
        if link is None:
            self.counts["hints"] += 1
            return Prelink(mention.span, label, mention.candidates)
        order = {each.entity: rank for rank, each in enumerate(link.candidates)}
        ranked = sorted(mention.candidates, key=lambda each: order.get(each.entity, len(order)))
        self.counts.update(mentions=1, mentions_without_candidates=not ranked)
        if link.entity:
            label.state, label.entity, label.confidence = (
                "linked",
                link.entity,
                round(link.confidence, 3),
            )
        return Prelink(mention.span, label, ranked)
