"""What reviewers' corrections teach the next pre-links.

It is drawn from training threads and used on training threads, and never reaches an export.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

from db.common.names import name_key
from db.common.records import Candidate, Thread
from db.corpus.database import digest
from db.corpus.stored_threads import StoredThread
from db.corpus.tasks import reviewed_thread_ids
from db.corpus.verdicts import LabelResolver
from db.corpus.with_kb import Stores
from linker.pipeline import Detector
from linker.spans import ScoredSpan, phrases

MIN_REJECTIONS = 2


class Feedback:
    def __init__(self) -> None:
        self.pages: dict[str, Counter[str]] = defaultdict(Counter)
        self.kept: Counter[str] = Counter()
        self.rejected: Counter[str] = Counter()

    @classmethod
    def collect(cls, stores: Stores) -> "Feedback":
        feedback, corpus = cls(), stores.corpus
        for threads in corpus.threads(reviewed_thread_ids(corpus)):
            for thread in threads:
                feedback._learn(thread, stores.resolver(thread))
        return feedback

    def _learn(self, thread: StoredThread, resolver: LabelResolver) -> None:
        for revision in thread.revisions.values():
            for mention, opinion, *_ in resolver.resolve(revision, ["review"]).verdicts:
                name = revision.text[mention.start : mention.end]
                tally = self.rejected if opinion.state == "rejected" else self.kept
                tally[name] += 1
                if opinion.entity:
                    self.pages[name_key(name)][opinion.entity] += 1

    @property
    def identity(self) -> str:
        facts = (self.pages, self.kept, self.rejected)
        return digest(*(sorted(each.items()) for each in facts)) if any(facts) else ""

    def rejects(self, name: str) -> bool:
        return self.rejected[name] >= max(MIN_REJECTIONS, 2 * self.kept[name])

    def retrieve(self, thread: Thread) -> list[list[Candidate]]:
        """Offer the pages that reviewers gave each name, by how often they did."""
        tallies = [self.pages.get(name_key(name), Counter()) for name in thread.names()]
        # The dictionary keeps a little less than one vote, so one correction is enough to lead.
        return [
            [Candidate(title, n / (votes.total() + 0.9), "reviewers") for title, n in votes.items()]
            for votes in tallies
        ]


class CorrectedDetector:
    """A detector without the names that reviewers reject, and with those that they add."""

    def __init__(self, detector: Detector, feedback: Feedback) -> None:
        self.detector, self.feedback = detector, feedback
        self.selection = getattr(detector, "selection", None)
        self.dropped = 0

    def find(self, texts: Sequence[str]) -> list[list[ScoredSpan]]:
        return list(map(self._correct, texts, self.detector.find(texts)))

    def _correct(self, text: str, found: list[ScoredSpan]) -> list[ScoredSpan]:
        kept, rejected = self.feedback.kept, self.feedback.rejected
        spans = [span for span in found if not self.feedback.rejects(text[span.start : span.end])]
        self.dropped += len(found) - len(spans)
        if kept:
            names = ((span, text[span[0] : span[1]]) for span, _ in phrases(text))
            spans += [ScoredSpan(*span) for span, name in names if kept[name] > rejected[name]]
        return spans
