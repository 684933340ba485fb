"""How often people gave each entity and each name, and where reviewers labelled one name apart."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from annotation.outcomes import STATE_NAMES
from db.common.names import name_key
from db.corpus.export import exported_resolution, labelled_thread_ids
from db.corpus.stored_threads import StoredMention
from db.corpus.verdicts import Opinion, Resolution
from db.corpus.with_kb import Stores

_PEOPLES_SOURCES = ("review", "adjudication", "imported", "author-link")


@dataclass
class NameUse:
    """`labels` counts mentions, and a disputed one under each opinion on it."""

    spellings: Counter[str] = field(default_factory=Counter)
    labels: Counter[str] = field(default_factory=Counter)
    reviewers_labels: set[str] = field(default_factory=set)

    @property
    def name(self) -> str:
        return self.spellings.most_common(1)[0][0]

    @property
    def is_inconsistent(self) -> bool:
        return len(self.reviewers_labels) > 1


class Frequencies:
    """`entities` has, for each title, the spellings that were linked to it."""

    def __init__(self, stores: Stores) -> None:
        self.entities: dict[str, Counter[str]] = defaultdict(Counter)
        self._names: dict[str, NameUse] = defaultdict(NameUse)
        ids = labelled_thread_ids(stores.corpus, _PEOPLES_SOURCES)
        for thread in stores.corpus.threads(ids):
            resolver = stores.resolver(thread)
            for post in thread.posts:
                self._add_post(exported_resolution(resolver, post, _PEOPLES_SOURCES))

    def _add_post(self, resolution: Resolution) -> None:
        def words(mention: StoredMention) -> str:
            return " ".join(resolution.revision.text[mention.start : mention.end].split())

        for verdict in resolution.verdicts:
            name = words(verdict.mention)
            self._add_name(name, {verdict.opinion}, by_reviewers=bool(verdict.reviewers))
            if verdict.opinion.entity:
                self.entities[verdict.opinion.entity][name] += 1
        for mention, opinions in resolution.disputes:
            self._add_name(words(mention), set(opinions.values()), by_reviewers=True)

    def _add_name(self, name: str, opinions: set[Opinion], *, by_reviewers: bool) -> None:
        decided = [opinion for opinion in opinions if opinion.state != "undecided"]
        if labels := sorted(opinion.entity or STATE_NAMES[opinion.state] for opinion in decided):
            use = self._names[name_key(name) or name]
            use.spellings[name] += 1
            use.labels.update(labels)
            if by_reviewers:
                use.reviewers_labels.update(labels)

    def names(self) -> list[NameUse]:
        """The inconsistent names come first, and the commonest first within each group."""
        return sorted(
            self._names.values(),
            key=lambda use: (not use.is_inconsistent, -use.spellings.total(), use.name),
        )
