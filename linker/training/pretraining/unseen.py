"""The knowledge base as it would be if it had never seen the samples."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from db.datasets.splits import draw
from db.kb.store import DECLARED_WEIGHT, HINTED_WEIGHT, KnowledgeBase, Match, Sense
from db.records import Entity
from db.text.names import without_qualifier
from db.text.titles import normalise_title

# Wikipedia links to what is linked already, while people also talk of new and obscure things.
UNLINKED_SHARE = 0.3


def _is_unlinked(title: str) -> bool:
    return draw("unlinked", title) < UNLINKED_SHARE


class UnseenKb(KnowledgeBase):
    """`links` counts the samples' own links by name and title. They are left out of every count.

    So are all the links to a share of the entities.
    """

    def __init__(self, kb: KnowledgeBase, links: Counter[tuple[str, str]]) -> None:
        super().__init__(kb.path, language=kb.language)
        self._links = links
        self._by_title: Counter[str] = Counter()
        for (_, title), count in links.items():
            self._by_title[title] += count

    def _weight(self, sense: Sense) -> float:
        if sense.own or sense.weight < 1:
            return sense.weight
        left = sense.weight - self._links[sense.name, sense.title]
        if left >= 1 and not _is_unlinked(sense.title):
            return left
        if self.current_title(normalise_title(sense.name)) == sense.title:
            return DECLARED_WEIGHT
        return HINTED_WEIGHT if without_qualifier(sense.title).lower() == sense.name.lower() else 0

    def senses(self, keys: Iterable[str]) -> dict[str, list[Sense]]:
        remaining: dict[str, list[Sense]] = defaultdict(list)
        for key, senses in super().senses(keys).items():
            remaining[key] = [
                s._replace(weight=weight) for s in senses if (weight := self._weight(s))
            ]
        return remaining

    def link_probabilities(self, keys: Iterable[str]) -> dict[str, float | None]:
        probabilities = super().link_probabilities(keys)
        before, after = super().senses(probabilities), self.senses(probabilities)
        for key, probability in probabilities.items():
            if probability:
                then, now = (
                    sum(sense.weight for sense in senses[key]) for senses in (before, after)
                )
                probabilities[key] = now / (then / probability - then + now)
        return probabilities

    def _links_to(self, title: str, links: int) -> int:
        return 0 if _is_unlinked(title) else max(0, links - self._by_title[title])

    def entities(self, titles: Iterable[str]) -> dict[str, Entity]:
        entities = super().entities(titles)
        for title, entity in entities.items():
            entity.links = self._links_to(title, entity.links)
        return entities

    def search(
        self, column: str, words: Iterable[str], limit: int, *, is_unfinished: bool = False
    ) -> list[Match]:
        matches = super().search(column, words, limit, is_unfinished=is_unfinished)
        return [match._replace(links=self._links_to(match.title, match.links)) for match in matches]
