"""Count the labels of each split, for a dataset's card and its report."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from db.common.records import SPLITS, Thread

WHOLE = "all"


@dataclass
class LabelCounts:
    """`among_candidates` counts the linked mentions whose entity is one of their candidates."""

    threads: int = 0
    mentions: int = 0
    linked: int = 0
    nil: int = 0
    among_candidates: int = 0
    entities: set[str] = field(default_factory=set)

    def add(self, thread: Thread) -> None:
        self.threads += 1
        for _, mention in thread.mentions():
            self.mentions += 1
            self.nil += mention.entity is None
            if mention.gold:
                self.linked += 1
                self.among_candidates += mention.gold_index is not None
                self.entities.add(mention.gold)


def count_by_split(threads: Iterable[Thread]) -> dict[str, LabelCounts]:
    """Leave out the splits that have no thread. The last entry is of the whole set."""
    counts = {name: LabelCounts() for name in (*SPLITS, WHOLE)}
    for thread in threads:
        counts[WHOLE].add(thread)
        if thread.split:
            counts[thread.split].add(thread)
    return {name: found for name, found in counts.items() if found.threads}


def split_table(counts: dict[str, LabelCounts], *, with_recall: bool) -> list[list[str]]:
    """The header, then a row for each split."""
    table = [["Split", "Threads", "Mentions", "Linked", "NIL", "Entities", "Candidate recall"]]
    for name, found in counts.items():
        amounts = (found.threads, found.mentions, found.linked, found.nil, len(found.entities))
        recall = f"{found.among_candidates / found.linked:.1%}" if found.linked else "n/a"
        table.append([name, *(f"{amount:,}" for amount in amounts), recall])
    return table if with_recall else [row[:-1] for row in table]
