"""Count what reviewers changed in each round, which shows whether the pre-links get better."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from annotation.outcomes import RoundEffort
from db.common.records import overlaps
from db.corpus.layout import Place
from db.corpus.stored_threads import Task
from db.corpus.verdicts import NOT_A_MENTION, Opinion

Opinions = Mapping[Place, Opinion]


def _marked(opinions: Opinions) -> set[Place]:
    return {place for place, opinion in opinions.items() if opinion != NOT_A_MENTION}


def count_corrections(shown: Opinions, submitted: Opinions) -> int:
    """Moving a boundary is one correction, as it is in `evaluate`."""
    before, after = _marked(shown), _marked(submitted)
    removed = before - after
    for revision, start, end in sorted(after - before):
        moved = [old for old in removed if old[0] == revision and overlaps(old[1:], (start, end))]
        removed -= set(sorted(moved)[:1])
    return len(removed) + sum(shown.get(place) != submitted[place] for place in after)


class Effort:
    def __init__(self) -> None:
        self._threads: dict[int, set[str]] = defaultdict(set)
        self._mentions, self._corrections = Counter[int](), Counter[int]()

    def add(self, task: Task, shown: Opinions, submitted: Opinions) -> None:
        number = task.layout.round
        self._threads[number].add(task.thread_id)
        self._mentions[number] += len(_marked(submitted))
        self._corrections[number] += count_corrections(shown, submitted)

    def by_round(self) -> list[RoundEffort]:
        rounds = []
        for number, threads in sorted(self._threads.items()):
            mentions, corrections = self._mentions[number], self._corrections[number]
            rate = 100 * corrections / mentions if mentions else None
            rounds.append(RoundEffort(number, len(threads), mentions, corrections, rate))
        return rounds
