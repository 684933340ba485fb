"""How often people gave each entity and each name, and which names they labelled in two ways."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from annotation.outcomes import ListedMention
from annotation.review.mentions import OTHER_BOUNDARY, Filter, thread_mentions
from db.common.names import name_key
from db.corpus.export import labelled_thread_ids
from db.corpus.with_kb import Stores

_PEOPLES_SOURCES = ("review", "adjudication", "imported", "author-link")
_EXAMPLES_OF_A_LABEL = 3


@dataclass
class NameUse:
    """How people labelled one name.

    `labels` counts mentions, and a disputed one under each opinion on it. `examples` has a few
    mentions of each label, other than those that only an author linked.
    """

    spellings: Counter[str] = field(default_factory=Counter)
    labels: Counter[str] = field(default_factory=Counter)
    examples: dict[str, list[ListedMention]] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.spellings.most_common(1)[0][0]

    @property
    def is_inconsistent(self) -> bool:
        return len(self.examples) > 1


class Frequencies:
    """Counts a corpus's labels. `entities` has the spellings that were linked to each title."""

    def __init__(self, stores: Stores) -> None:
        self.entities: dict[str, Counter[str]] = defaultdict(Counter)
        self._names: dict[str, NameUse] = defaultdict(NameUse)
        for thread in stores.corpus.threads(labelled_thread_ids(stores.corpus, _PEOPLES_SOURCES)):
            for _, mention in thread_mentions(
                stores, thread, Filter(), _PEOPLES_SOURCES, with_rejected=True
            ):
                if mention.state != "undecided":
                    self._add(mention)

    def _add(self, mention: ListedMention) -> None:
        name = " ".join(mention.text.split())
        use = self._names[name_key(name) or name]
        use.spellings[name] += 1
        for label in sorted(set(mention.labels) - {OTHER_BOUNDARY}):
            use.labels[label] += 1
            if mention.source != "author-link":
                examples = use.examples.setdefault(label, [])
                if len(examples) < _EXAMPLES_OF_A_LABEL:
                    examples.append(mention)
        if mention.state == "linked":
            self.entities[mention.entities[0]][name] += 1

    def names(self) -> list[NameUse]:
        """The inconsistent names come first, and the commonest first within each group."""
        return sorted(
            self._names.values(),
            key=lambda use: (not use.is_inconsistent, -use.spellings.total(), use.name),
        )
