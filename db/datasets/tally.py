"""Count what a dataset holds, in one pass over its threads."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from db.common.records import Thread
from db.common.titles import MASK

WHOLE = "all"


class Tally:
    """A dataset's counts. `labels` and `entities` are by split, and under `WHOLE` for all."""

    def __init__(self, threads: Iterable[Thread]) -> None:
        self.counts: Counter[str] = Counter()
        self.splits: Counter[str] = Counter()
        self.sources: Counter[str] = Counter()
        self.licences: Counter[str | None] = Counter()
        self.chosen: Counter[str] = Counter()
        self.prelinked: Counter[str] = Counter()
        self.score_names: set[str] = set()
        self.labels: dict[str, Counter[str]] = defaultdict(Counter)
        self.entities: dict[str, set[str]] = defaultdict(set)
        for thread in threads:
            self._add(thread)
            self._add_labels(thread)

    def _add_labels(self, thread: Thread) -> None:
        mentions = [mention for _, mention in thread.mentions()]
        golds = [mention.gold for mention in mentions if mention.gold]
        sources = Counter(
            "relabelling" if mention.relabelled else mention.source or "unknown"
            for mention in mentions
            if mention.is_labelled
        )
        self.sources += sources
        if not (thread.prelinked or thread.blind):
            self.counts["relabelled_unread"] += sources["relabelling"]
        for split in (WHOLE, thread.split or "data"):
            self.entities[split].update(golds)
            self.labels[split].update(
                threads=1,
                mentions=len(mentions),
                linked=len(golds),
                nil=sum(mention.entity is None for mention in mentions),
                among_candidates=sum(mention.gold_index is not None for mention in mentions),
            )

    def _add(self, thread: Thread) -> None:
        self.counts.update(threads=1, topics=len(thread.topics), posts=len(thread.posts))
        self.counts.update(
            blind=bool(thread.blind),
            other_questions=any(topic.questions for topic in thread.topics),
        )
        self.splits[thread.split or "data"] += 1
        self.chosen.update(filter(None, [thread.chosen or ""]))
        self.prelinked.update(filter(None, [thread.prelinked or ""]))
        for post in thread.posts:
            self.licences[post.license or None] += 1
            for mention in (*post.mentions, *(post.neighbours or ())):
                self.score_names.update(*(candidate.scores for candidate in mention.candidates))
            self.counts.update(
                answers=post.kind == "answer",
                mentions=len(post.mentions),
                candidates=sum(bool(mention.candidates) for mention in post.mentions),
                masked=MASK in post.text,
                neighbours=bool(post.neighbours),
                other_questions=bool(post.author and (post.author.asked or post.author.answered)),
                complete=bool(post.complete),
                histories=bool(post.author),
                rejections=len(post.rejected or ()),
            )

    @property
    def size(self) -> dict[str, int]:
        """The statistics that the paper gives for QuoraEL."""
        return {
            name: int(self.counts[name]) for name in ("threads", "answers", "mentions", "topics")
        }
