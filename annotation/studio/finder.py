"""What the screen asks of the knowledge base: search, pages found before, and new entities."""

from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from db.common.digests import digest
from db.common.entity_cards import Card, card_of
from db.common.errors import BadInputError
from db.common.files import read_json, write_json
from db.common.names import name_key
from db.common.records import Entity
from db.kb.own_entities import add_entity
from db.kb.store import KnowledgeBase
from linker.model.assembly import plain_line
from linker.pipeline import Pipeline
from linker.retrievers.search import Search, is_address, wikipedia_title

_FOUND_FOR_A_NAME = 5
_MAX_TITLE_CHARACTERS = 200


class Find(Struct):
    """A reviewer chose the entity `title` for the words `name`."""

    name: str
    title: str
    description: str = ""


class Finder:
    """The knowledge base is opened for each call, since it may be replaced meanwhile.

    `finds_file` has the titles that were found for each name, under a digest of the name.
    """

    def __init__(
        self,
        open_kb: Callable[[], KnowledgeBase],
        finds_file: Path,
        line_for: Callable[[KnowledgeBase], Pipeline] = plain_line,
    ) -> None:
        self.open_kb, self.finds_file, self.line_for = open_kb, finds_file, line_for

    def search(self, typed: str) -> list[Card]:
        """The address of an article gives that article, even if the knowledge base lacks it."""
        with self.open_kb() as kb:
            if found := Search(kb, self.line_for(kb).look_up).find(typed):
                return [card_of(entity, kb.language) for entity in found]
            title = wikipedia_title(typed, kb)
            return [_card(kb, title)] if title and not kb.is_disambiguation(title) else []

    def found_before(self, names: list[str]) -> dict[str, list[Card]]:
        finds = self._finds()
        with self.open_kb() as kb:
            return {
                name: [_card(kb, title) for title in titles if not kb.is_retired(title)]
                for name in names
                if (titles := finds.get(digest(name_key(name))))
            }

    def remember(self, find: Find) -> None:
        finds, key = self._finds(), digest(name_key(find.name))
        titles = dict.fromkeys([find.title, *finds.get(key, [])])
        finds[key] = list(titles)[:_FOUND_FOR_A_NAME]
        write_json(self.finds_file, finds)

    def create(self, find: Find) -> Card:
        """Add an entity that a reviewer named. No entity that exists is ever changed."""
        title = " ".join(find.title.split())
        if not name_key(title) or len(title) > _MAX_TITLE_CHARACTERS or is_address(title):
            raise BadInputError(
                f"Give it a title of up to {_MAX_TITLE_CHARACTERS} characters, and no address."
            )
        with self.open_kb() as kb:
            if kb.entities([taken := kb.resolve(title)]):
                raise BadInputError(
                    f"That title already means “{taken}”. Search for it, or add a word in "
                    "brackets that tells yours apart."
                )
        description = " ".join(find.description.split()) or "Named by a reviewer."
        add_entity(kb.path, title, description, [" ".join(find.name.split())])
        return card_of(Entity(title, description), kb.language)

    def _finds(self) -> dict[str, list[str]]:
        return read_json(self.finds_file, dict[str, list[str]]) if self.finds_file.exists() else {}


def _card(kb: KnowledgeBase, title: str) -> Card:
    title = kb.current_title(title)
    if entity := kb.entities([title]).get(title):
        return card_of(entity, kb.language)
    card = card_of(Entity(title, ""), kb.language)
    card.description = "The knowledge base lacks this page. Open it to see that it exists."
    return card
