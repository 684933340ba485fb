"""What reviewers' corrections teach the next pre-links.

It is drawn from training threads and used on training threads, and never reaches an export.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

from sqlalchemy import select

from annotation.detectors.spans import phrases
from db.corpus.catalogue import Catalogue
from db.corpus.models import ReviewRow, TaskRow, ThreadRow
from db.corpus.store import digest
from db.corpus.verdicts import Judge
from db.names import name_key
from db.records import MAX_CANDIDATES, Candidate, Span

MIN_REJECTIONS = 2


class Feedback:
    def __init__(self) -> None:
        self.pages: dict[str, Counter[str]] = defaultdict(Counter)
        self.kept: Counter[str] = Counter()
        self.rejected: Counter[str] = Counter()

    @classmethod
    def collect(cls, catalogue: Catalogue) -> "Feedback":
        feedback, corpus = cls(), catalogue.corpus
        reviewed = (
            select(ThreadRow.id).join(TaskRow).join(ReviewRow).where(ThreadRow.split == "train")
        )
        for threads in corpus.threads(corpus.ids(reviewed)):
            for thread in threads:
                feedback._learn(thread, catalogue.judge(thread))
        return feedback

    def _learn(self, thread: ThreadRow, judge: Judge) -> None:
        for revision in (each for post in thread.posts for each in post.revisions):
            for mention, opinion, *_ in judge.judge(revision, ["review"]).verdicts:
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

    def find(self, text: str) -> list[Span]:
        """Find the names that reviewers mostly kept, spelled as they marked them."""
        if not self.kept:
            return []
        names = ((span, text[span[0] : span[1]]) for span, _ in phrases(text))
        return [span for span, name in names if self.kept[name] > self.rejected[name]]

    def extend(self, name: str, candidates: Sequence[Candidate]) -> list[Candidate]:
        """Add the pages that reviewers gave this name, ranked by how often they did."""
        chosen = self.pages.get(name_key(name), Counter())
        listed = {candidate.entity for candidate in candidates}
        # The dictionary keeps a little less than one vote, so one correction is enough to lead.
        votes = chosen.total() + 0.9
        added = [
            Candidate(title, count / votes)
            for title, count in chosen.items()
            if title not in listed
        ]
        if not added:
            return list(candidates)
        rest = 1 - sum(candidate.prior for candidate in added)
        merged = added + [Candidate(each.entity, each.prior * rest) for each in candidates]
        return sorted(merged, key=lambda each: -each.prior)[:MAX_CANDIDATES]
