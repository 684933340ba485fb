"""What the screen asks of the knowledge base: search, pages found before, and new entities."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct

from db.common.digests import digest
from db.common.entity_cards import Card, card_of
from db.common.errors import BadInputError, ResourceError
from db.common.files import read_json, write_json
from db.common.locks import sole_writer
from db.common.names import name_key, without_qualifier
from db.common.records import Candidate, Entity
from db.kb.own_entities import add_entity, remove_entity
from db.kb.store import KnowledgeBase
from linker.detectors import LineOptions
from linker.model.assembly import assemble
from linker.model.parts import Model
from linker.retrievers.names import KnownNames
from linker.retrievers.search import Search, is_address, wikipedia_title

_FOUND_FOR_A_NAME = 5
_MAX_TITLE_CHARACTERS = 200
_MIN_SIMILARITY = 0.5


class Find(Struct):
    """A reviewer chose the entity `title` for the words `name`."""

    name: str
    title: str
    description: str = ""


def _is_related(candidate: Candidate) -> bool:
    """A catalogue has nearest names for any words, however far off they are."""
    if candidate.via not in ("letters", "meaning"):
        return True
    return max((candidate.scores or {}).values(), default=0) >= _MIN_SIMILARITY


class Finder:
    """`finds_file` has the titles that were found for each name, under a digest of the name.

    `model_for` gives the model that searches by meaning, if there is one.
    """

    def __init__(
        self,
        open_kb: Callable[[], KnowledgeBase],
        finds_file: Path,
        model_for: Callable[[KnowledgeBase], Model | None] = lambda kb: None,
        options: LineOptions | None = None,
    ) -> None:
        self.open_kb, self.finds_file, self.model_for = open_kb, finds_file, model_for
        self.options = options or LineOptions()
        self._search: Search | None = None
        self._version: object = None
        self._created: set[str] = set()

    def close(self) -> None:
        if self._search:
            self._search.kb.close()

    def _current_search(self) -> Search:
        """Keep the pipeline with its indexes until the knowledge base or the model changes."""
        with self.open_kb() as kb:
            status, model = kb.path.stat(), self.model_for(kb)
            version = (status.st_ino, status.st_mtime_ns, kb.info(), model and model.card)
        if self._search is None or version != self._version:
            self.close()
            kb = self.open_kb()
            look_up = assemble(model or Model(), kb, self.options).look_up
            self._search = Search(kb, lambda name: list(filter(_is_related, look_up(name))))
            self._version = version
        return self._search

    def search(self, typed: str) -> list[Card]:
        """The URL of an article gives that article, even if the knowledge base lacks it."""
        search = self._current_search()
        if entities := search.find(typed):
            return [card_of(entity, search.kb.language) for entity in entities]
        title = wikipedia_title(typed, search.kb)
        return [_card(search.kb, title)] if title and not search.kb.is_disambiguation(title) else []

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
                f"Give it a title of up to {_MAX_TITLE_CHARACTERS} characters, and no URL."
            )
        description = " ".join(find.description.split()) or "Named by a reviewer."
        with self._writing() as kb:
            _require_free(kb, title)
            add_entity(kb.path, title, description, [" ".join(find.name.split())])
        self._created.add(title)
        return card_of(Entity(title, description), kb.language)

    def discard(self, title: str) -> None:
        """Take back an entity that `create` added."""
        if title in self._created:
            with self._writing() as kb:
                remove_entity(kb.path, title)
            self._created.remove(title)
            finds = self._finds().items()
            write_json(
                self.finds_file, {key: [t for t in kept if t != title] for key, kept in finds}
            )

    @contextmanager
    def _writing(self) -> Iterator[KnowledgeBase]:
        """A build that runs meanwhile would swap in a file without the change."""
        with self.open_kb() as kb:
            path = kb.path
        try:
            lock = sole_writer(path, Path(f"{path}.lock"))
        except ResourceError:
            raise BadInputError(
                "The knowledge base is being rebuilt or extended. Try again when that has ended."
            ) from None
        with lock, self.open_kb() as kb:
            yield kb

    def _finds(self) -> dict[str, list[str]]:
        return read_json(self.finds_file, dict[str, list[str]]) if self.finds_file.exists() else {}


def _require_free(kb: KnowledgeBase, title: str) -> None:
    """A title is taken if it leads to an entity, or is the bare name of any."""
    meanings = [candidate.entity for candidate in KnownNames(kb).look_up(title)]
    namesakes = [
        other for other in meanings if name_key(without_qualifier(other)) == name_key(title)
    ]
    if taken := [*kb.entities([kb.resolve(title)]), *namesakes]:
        listed = " or ".join(f"“{other}”" for other in list(dict.fromkeys(taken))[:3])
        raise BadInputError(
            f"That title already means {listed}. Search for it, or add a word in brackets that "
            "tells yours apart."
        )


def _card(kb: KnowledgeBase, title: str) -> Card:
    title = kb.current_title(title)
    if entity := kb.entities([title]).get(title):
        return card_of(entity, kb.language)
    card = card_of(Entity(title, ""), kb.language)
    card.description = "The knowledge base lacks this page. Open it to see that it exists."
    return card
