"""Count what reviewers changed in each round, which shows whether the pre-links get better."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from msgspec import UNSET

from annotation.outcomes import RoundEffort
from db.common.records import Mention, Post
from db.corpus.layout import Place
from db.corpus.stored_threads import Revision, Task
from db.corpus.verdicts import NOT_A_MENTION, Opinion
from linker.metrics import corrections
from linker.results import Link

Opinions = Mapping[Place, Opinion]


def _marked(opinions: Opinions, revision: Revision) -> Iterator[Mention]:
    for (revision_id, start, end), opinion in opinions.items():
        if revision_id == revision.id and opinion != NOT_A_MENTION:
            yield Mention(start, end, UNSET if opinion.state == "undecided" else opinion.entity)


def _as_link(prelink: Mention, post: Post) -> Link:
    return Link(
        id="",
        thread="",
        post=post.id,
        start=prelink.start,
        end=prelink.end,
        text=post.text[prelink.start : prelink.end],
        entity=prelink.gold,
        none_probability=0.0,
        candidates=[],
    )


class Effort:
    """Scores the pre-links against the submissions, as `evaluate` scores links against labels."""

    def __init__(self) -> None:
        self._threads: dict[int, set[str]] = defaultdict(set)
        self._mentions, self._corrections = Counter[int](), Counter[int]()

    def add(
        self, task: Task, revisions: Mapping[str, Revision], shown: Opinions, submitted: Opinions
    ) -> None:
        number = task.layout.round
        self._threads[number].add(task.thread_id)
        for revision in revisions.values():
            labels = list(_marked(submitted, revision))
            post = Post(
                id=revision.id, kind="answer", text=revision.text, mentions=labels, complete=True
            )
            links = [_as_link(prelink, post) for prelink in _marked(shown, revision)]
            self._mentions[number] += len(labels)
            self._corrections[number] += len(list(corrections(post, links)))

    def by_round(self) -> list[RoundEffort]:
        rounds = []
        for number, threads in sorted(self._threads.items()):
            mentions, edits = self._mentions[number], self._corrections[number]
            rate = 100 * edits / mentions if mentions else None
            rounds.append(RoundEffort(number, len(threads), mentions, edits, rate))
        return rounds
