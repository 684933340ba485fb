"""Follow an entity from the knowledge base in which it was labelled to today's.

An id means something only in the wiki or catalogue that gave it, so a pin holds both.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, NamedTuple

from db.kb.store import KnowledgeBase

_ENTRIES = """
    SELECT id, catalogues.key FROM own_entities JOIN catalogues ON catalogues.name = catalogue
    WHERE own_entities.{} = ?
"""


class Pin(NamedTuple):
    """An entity as it was when it was labelled. `catalogue` is a catalogue's key."""

    title: str
    page_id: int | None = None
    wiki: str | None = None
    wikidata: str | None = None
    entity_id: str | None = None
    catalogue: str | None = None

    @property
    def ids(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if name != "title"}


class _Entry(NamedTuple):
    id: str
    catalogue: str


def _entries(kb: KnowledgeBase, column: str, value: str | None) -> list[_Entry]:
    return [_Entry(*row) for row in kb.query(_ENTRIES.format(column), value)]


def pin_of(kb: KnowledgeBase, title: str) -> Pin:
    if (entity := kb.entities([title]).get(title)) is None:
        return Pin(title)
    wiki = kb.wiki if entity.page_id else None
    catalogue = next((entry.catalogue for entry in _entries(kb, "id", entity.id)), None)
    return Pin(title, entity.page_id, wiki, entity.wikidata, entity.id, catalogue)


def catalogue_keys(kb: KnowledgeBase) -> list[str]:
    return [key for (key,) in kb.query("SELECT key FROM catalogues")]


def _own_part(entity_id: str) -> str:
    """An id that two catalogues use has the name of the second in front."""
    return entity_id.rpartition(":")[2]


class Follower:
    """`all_pins` is read only if a pin's source is unknown here.

    Such a source is taken for one of ours if half of its ids still have their names.
    """

    def __init__(self, kb: KnowledgeBase, all_pins: Callable[[], Iterable[Pin]]) -> None:
        self.kb, self._all_pins = kb, all_pins

    def title(self, pin: Pin) -> str:
        """Today's title. An entity that is gone keeps one that nothing else bears."""
        if pin.entity_id and (title := self._entry_title(pin)):
            return title
        if pin.page_id:
            return self._page_title(pin)
        title = self.kb.current_title(pin.title)
        if not pin.entity_id:
            return title
        bearer = pin_of(self.kb, title)
        return f"{pin.title} ({pin.entity_id})" if bearer.entity_id or bearer.page_id else title

    def _same_id_and_name(self, pin: Pin) -> _Entry | None:
        # The id in brackets is either ours, or part of the name that the catalogue lists.
        names = (pin.title, pin.title.removesuffix(f" ({pin.entity_id})"))
        namesakes = (entry for name in names for entry in _entries(self.kb, "name", name))
        wanted = _own_part(pin.entity_id or "")
        return next((entry for entry in namesakes if _own_part(entry.id) == wanted), None)

    def _entry_title(self, pin: Pin) -> str | None:
        entry = next(iter(_entries(self.kb, "id", pin.entity_id)), None)
        if entry and entry.catalogue == pin.catalogue:
            return self.kb.title_at(entry.id)
        if same := self._same_id_and_name(pin):
            return self.kb.title_at(same.id)
        if entry and entry.catalogue in self._successors[pin.catalogue]:
            return self.kb.title_at(entry.id)
        return None

    def _page_title(self, pin: Pin) -> str:
        if pin.wiki and pin.wiki == self.kb.wiki:
            return self.kb.current_title(pin.title, pin.page_id)
        for (title,) in self.kb.query("SELECT title FROM pages WHERE wikidata = ?", pin.wikidata):
            return str(title)
        bearer = pin_of(self.kb, self.kb.current_title(pin.title))
        is_free = not bearer.page_id or self.kb.is_disambiguation(bearer.title)
        if is_free and not pin.wiki and self._is_unnamed_wiki_ours:
            return self.kb.current_title(pin.title, pin.page_id)
        if pin.wikidata and bearer.wikidata not in (None, pin.wikidata):
            return f"{pin.title} ({pin.wikidata})"
        return bearer.title

    @cached_property
    def _pins(self) -> set[Pin]:
        return set(self._all_pins())

    @cached_property
    def _successors(self) -> dict[str | None, set[str]]:
        """Our catalogues that stand for each of the pins' catalogues."""
        pins = [pin for pin in self._pins if pin.entity_id]
        sizes = Counter(pin.catalogue for pin in pins)
        votes = Counter(
            (pin.catalogue, same.catalogue) for pin in pins if (same := self._same_id_and_name(pin))
        )
        successors = defaultdict(set)
        for (theirs, ours), count in votes.items():
            if 2 * count >= sizes[theirs]:
                successors[theirs].add(ours)
        return successors

    @cached_property
    def _is_unnamed_wiki_ours(self) -> bool:
        agreements = [
            pin_of(self.kb, self.kb.current_title(pin.title)).page_id == pin.page_id
            for pin in self._pins
            if pin.page_id and not pin.wiki
        ]
        return 2 * sum(agreements) >= len(agreements)
